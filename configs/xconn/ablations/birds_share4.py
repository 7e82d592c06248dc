_base_ = ["../birds.py", "../../_base_/variants/share4.py"]
