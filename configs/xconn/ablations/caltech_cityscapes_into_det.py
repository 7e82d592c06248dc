_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/into_det.py"]
