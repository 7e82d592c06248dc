_base_ = ["../birds.py", "../../_base_/variants/into_seg.py"]
