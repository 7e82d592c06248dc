_base_ = ["../birds.py", "../../_base_/variants/dense.py"]
