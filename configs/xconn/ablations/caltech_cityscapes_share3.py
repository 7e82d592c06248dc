_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/share3.py"]
