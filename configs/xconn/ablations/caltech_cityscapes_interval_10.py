_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/interval_10.py"]
