_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/depth1.py"]
