_base_ = ["../birds.py", "../../_base_/variants/share2.py"]
