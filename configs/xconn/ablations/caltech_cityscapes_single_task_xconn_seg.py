_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/single_task_xconn_seg.py"]
