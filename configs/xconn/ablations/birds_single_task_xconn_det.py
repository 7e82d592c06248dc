_base_ = ["../birds.py", "../../_base_/variants/single_task_xconn_det.py"]
