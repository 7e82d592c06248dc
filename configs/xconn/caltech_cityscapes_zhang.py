# The test settings of Zhang et al. 2016, whose RPN misses fewer people than the paper's.
_base_ = "caltech_cityscapes.py"

model = dict(test_cfg=dict(rpn=dict(nms=dict(iou_threshold=0.5), max_per_img=40)))
