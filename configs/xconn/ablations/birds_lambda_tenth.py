_base_ = ["../birds.py", "../../_base_/variants/lambda_tenth.py"]
