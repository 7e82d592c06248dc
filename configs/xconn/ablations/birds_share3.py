_base_ = ["../birds.py", "../../_base_/variants/share3.py"]
