Collections:
  - Name: Chained cascade
    Metadata:
      Architecture: [BN-Inception, ResNet, VGG16, RPN, RoIAlign]
    Paper:
      Title: Learning Chained Deep Features and Classifiers for Cascade in Object Detection
    README: configs/ccnet/README.md

Models:
  - Name: ccnet_bninception_voc
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc.py
  - Name: ccnet_bninception_voc_baseline
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_baseline.py
  - Name: ccnet_bninception_voc_concat
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_concat.py
  - Name: ccnet_bninception_voc_extra2
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_extra2.py
  - Name: ccnet_bninception_voc_extra4
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_extra4.py
  - Name: ccnet_bninception_voc_extra4_unchained
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_extra4_unchained.py
  - Name: ccnet_bninception_voc_fixed_scales
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_fixed_scales.py
  - Name: ccnet_bninception_voc_matrix_scale
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_matrix_scale.py
  - Name: ccnet_bninception_voc_no_feature_chain
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_no_feature_chain.py
  - Name: ccnet_bninception_voc_no_score_chain
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_no_score_chain.py
  - Name: ccnet_bninception_voc_ohem
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_ohem.py
  - Name: ccnet_bninception_voc_proposals
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_bninception_voc_proposals.py
  - Name: ccnet_r50_voc
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_r50_voc.py
  - Name: ccnet_vgg16_pennfudan
    In Collection: Chained cascade
    Config: configs/ccnet/ccnet_vgg16_pennfudan.py
  - Name: rpn_vgg16_pennfudan
    In Collection: Chained cascade
    Config: configs/ccnet/rpn_vgg16_pennfudan.py
  - Name: standard_head_vgg16_pennfudan
    In Collection: Chained cascade
    Config: configs/ccnet/standard_head_vgg16_pennfudan.py
