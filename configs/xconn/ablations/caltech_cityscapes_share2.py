_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/share2.py"]
