_base_ = ["../birds.py", "../../_base_/variants/depth2.py"]
