_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/depth2.py"]
