Collections:
  - Name: Cross-connection ablations
    Metadata:
      Architecture: [VGG16, RPN, PSPNet]
    Paper:
      Title: Cross-connected Networks for Multi-task Learning of Detection and Segmentation
    README: configs/xconn/ablations/README.md

Models:
  - Name: caltech_cityscapes_single_task
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_single_task.py
  - Name: caltech_cityscapes_single_task_xconn_det
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_single_task_xconn_det.py
  - Name: caltech_cityscapes_single_task_xconn_seg
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_single_task_xconn_seg.py
  - Name: caltech_cityscapes_share1
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_share1.py
  - Name: caltech_cityscapes_share2
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_share2.py
  - Name: caltech_cityscapes_share3
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_share3.py
  - Name: caltech_cityscapes_share4
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_share4.py
  - Name: caltech_cityscapes_cross_stitch
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_cross_stitch.py
  - Name: caltech_cityscapes_paper_init
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_paper_init.py
  - Name: caltech_cityscapes_interval_1
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_interval_1.py
  - Name: caltech_cityscapes_interval_10
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_interval_10.py
  - Name: caltech_cityscapes_interval_1000
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_interval_1000.py
  - Name: caltech_cityscapes_summed
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_summed.py
  - Name: caltech_cityscapes_lambda_tenth
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_lambda_tenth.py
  - Name: caltech_cityscapes_lambda_ten
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_lambda_ten.py
  - Name: caltech_cityscapes_depth1
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_depth1.py
  - Name: caltech_cityscapes_depth2
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_depth2.py
  - Name: caltech_cityscapes_depth3
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_depth3.py
  - Name: caltech_cityscapes_into_det
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_into_det.py
  - Name: caltech_cityscapes_into_seg
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_into_seg.py
  - Name: caltech_cityscapes_dense
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/caltech_cityscapes_dense.py
  - Name: birds_single_task
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_single_task.py
  - Name: birds_single_task_xconn_det
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_single_task_xconn_det.py
  - Name: birds_single_task_xconn_seg
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_single_task_xconn_seg.py
  - Name: birds_share1
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_share1.py
  - Name: birds_share2
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_share2.py
  - Name: birds_share3
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_share3.py
  - Name: birds_share4
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_share4.py
  - Name: birds_cross_stitch
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_cross_stitch.py
  - Name: birds_paper_init
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_paper_init.py
  - Name: birds_lambda_tenth
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_lambda_tenth.py
  - Name: birds_lambda_ten
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_lambda_ten.py
  - Name: birds_depth1
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_depth1.py
  - Name: birds_depth2
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_depth2.py
  - Name: birds_depth3
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_depth3.py
  - Name: birds_into_det
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_into_det.py
  - Name: birds_into_seg
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_into_seg.py
  - Name: birds_dense
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/birds_dense.py
  - Name: pennfudan_camvid_r18_paper_recipe
    In Collection: Cross-connection ablations
    Config: configs/xconn/ablations/pennfudan_camvid_r18_paper_recipe.py
