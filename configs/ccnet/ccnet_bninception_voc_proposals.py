# The paper's VOC07 recipe on precomputed proposals, in the format of mmdet's DumpProposals.
_base_ = "ccnet_bninception_voc.py"

model = dict(type="mmdet.FastRCNN")
_base_.model.pop("rpn_head")

_load = [dict(type="LoadImageFromFile"), dict(type="LoadProposals", num_max_proposals=300)]
_labels = dict(type="LoadAnnotations", with_bbox=True)
_resize = dict(type="Resize", scale=(1000, 600), keep_ratio=True)
_flip = dict(type="RandomFlip", prob=0.5)
_pack = dict(type="PackDetInputs")
_train = [*_load, _labels, dict(type="ProposalBroadcaster", transforms=[_resize, _flip]), _pack]
_test = [*_load, dict(type="ProposalBroadcaster", transforms=[_resize]), _labels, _pack]

# The files lie under VOCdevkit/.
_base_.train_dataloader.dataset.datasets[0].update(
    proposal_file="proposals/voc2007_trainval.pkl", pipeline=_train
)
_base_.train_dataloader.dataset.datasets[1].update(
    proposal_file="proposals/voc2012_trainval.pkl", pipeline=_train
)
test_dataloader = dict(dataset=dict(proposal_file="proposals/voc2007_test.pkl", pipeline=_test))
