_base_ = ["../birds.py", "../../_base_/variants/share1.py"]
