_base_ = ["../pennfudan_camvid_r18.py", "../../_base_/variants/paper_recipe.py"]
