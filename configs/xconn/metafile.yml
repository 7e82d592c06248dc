Collections:
  - Name: Cross-connected networks
    Metadata:
      Architecture: [VGG16, ResNet, MobileNetV4, FPN, RPN, PSPNet]
    Paper:
      Title: Cross-connected Networks for Multi-task Learning of Detection and Segmentation
    README: configs/xconn/README.md

Models:
  - Name: own_data_fast
    In Collection: Cross-connected networks
    Config: configs/xconn/own_data_fast.py
  - Name: own_data_r18
    In Collection: Cross-connected networks
    Config: configs/xconn/own_data_r18.py
  - Name: pennfudan_camvid_fast
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid_fast.py
  - Name: caltech_cityscapes
    In Collection: Cross-connected networks
    Config: configs/xconn/caltech_cityscapes.py
  - Name: caltech_cityscapes_zhang
    In Collection: Cross-connected networks
    Config: configs/xconn/caltech_cityscapes_zhang.py
  - Name: pennfudan_camvid
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid.py
  - Name: synthetic_streets
    In Collection: Cross-connected networks
    Config: configs/xconn/synthetic_streets.py
  - Name: birds
    In Collection: Cross-connected networks
    Config: configs/xconn/birds.py
  - Name: own_data
    In Collection: Cross-connected networks
    Config: configs/xconn/own_data.py
  - Name: caltech_cityscapes_ccnet
    In Collection: Cross-connected networks
    Config: configs/xconn/caltech_cityscapes_ccnet.py
  - Name: pennfudan_camvid_ccnet
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid_ccnet.py
  - Name: pennfudan_camvid_r18
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid_r18.py
  - Name: pennfudan_camvid_r18_completed
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid_r18_completed.py
  - Name: pennfudan_camvid_r18_voc
    In Collection: Cross-connected networks
    Config: configs/xconn/pennfudan_camvid_r18_voc.py
  - Name: caltech_cityscapes_r50_fpn
    In Collection: Cross-connected networks
    Config: configs/xconn/caltech_cityscapes_r50_fpn.py
