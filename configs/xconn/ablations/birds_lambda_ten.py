_base_ = ["../birds.py", "../../_base_/variants/lambda_ten.py"]
