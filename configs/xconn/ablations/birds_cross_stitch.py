_base_ = ["../birds.py", "../../_base_/variants/cross_stitch.py"]
