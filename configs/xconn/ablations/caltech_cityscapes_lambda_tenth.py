_base_ = ["../caltech_cityscapes.py", "../../_base_/variants/lambda_tenth.py"]
