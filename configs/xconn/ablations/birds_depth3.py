_base_ = ["../birds.py", "../../_base_/variants/depth3.py"]
