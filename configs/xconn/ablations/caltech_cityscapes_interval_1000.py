_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/interval_1000.py"]
