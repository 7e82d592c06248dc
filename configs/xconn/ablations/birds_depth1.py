_base_ = ["../birds.py", "../../_base_/variants/depth1.py"]
