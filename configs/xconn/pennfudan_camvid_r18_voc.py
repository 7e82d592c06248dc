# Also tests the detector on photos of a kind that it never saw, as the paper does with Dataset B.
_base_ = "pennfudan_camvid_r18.py"

_not_people = "aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse"
_not_people += " motorbike pottedplant sheep sofa train tvmonitor"

sources = dict(
    voc=dict(
        dataset=dict(
            type="FolderDataset",
            data_root="VOC2012",
            images="JPEGImages",
            boxes="Annotations",
            box_classes=["person"],
            background=_not_people.split(),
            test_share=1,
        ),
        scale=0.5,  # Penn-Fudan's, whose photos are about as large
        splits=["test"],
    ),
)
