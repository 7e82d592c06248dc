_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/single_task.py"]
