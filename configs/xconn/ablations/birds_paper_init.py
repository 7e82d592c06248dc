_base_ = ["../birds.py", "../../_base_/variants/paper_init.py"]
