import pytest
import torch

from mmxconn.models.changed_classes import weights_for_classes
from mmxconn.models.detectors.joining import copy_single_task
from tests.heads import CLASSES, DENSE, RPN_ALONE, SEGMENTERS, TWO_STAGES, model_with

# One is dropped, one is new, and the others change places.
WANTED = dict(det=["cow", "eel", "ant"], seg=["rock", "sky", "snow", "sand"])
ADDED = dict(det=["eel", *CLASSES["det"]], seg=["snow", *CLASSES["seg"]])
IMAGE = torch.randn(1, 3, 64, 64, generator=torch.Generator().manual_seed(0))
ROIS = torch.tensor([[0.0, 4, 4, 30, 40], [0, 20, 10, 60, 60]])

pytestmark = pytest.mark.usefixtures("no_grad")


@pytest.fixture
def no_grad():
    with torch.no_grad():
        yield


def trained(parts, **changes):
    model = model_with(parts, **changes).eval()
    for weight in model.parameters():
        weight += torch.randn_like(weight) * 0.1
    return model


def carried_over(old, parts, classes, **changes):
    new = model_with(parts, classes=classes, **changes).eval()
    new.load_state_dict(weights_for_classes(new, old.state_dict(), old.classes, classes))
    return new


@pytest.mark.parametrize("head", DENSE)
def test_a_dense_head_keeps_its_scores_by_name(head):
    old = trained(DENSE[head])
    before, after = (m(IMAGE)["det"] for m in (old, carried_over(old, DENSE[head], WANTED)))
    torch.testing.assert_close(after[1:], before[1:])
    before, after = (each[0][0].unflatten(1, (-1, 3)) for each in (before, after))
    torch.testing.assert_close(after[:, :, [0, 2]], before[:, :, [2, 0]])
    assert after[:, :, 1].sigmoid().max() <= 0.01


def roi_outputs(model):
    """Each stage's logits, and the last one's deltas by class."""
    head, maps = model.roi_head, model.extract_feat(IMAGE)["det"]
    if hasattr(head, "stages"):
        output = head.run_stages(maps, ROIS)
        scores, deltas = output.scores, head.bbox_head.fc_reg(output.first_features)
    else:
        stages = [(0,), (1,)] if hasattr(head, "num_stages") else [()]
        results = [head._bbox_forward(*stage, maps, ROIS) for stage in stages]
        scores, deltas = [each["cls_score"] for each in results], results[-1]["bbox_pred"]
    return torch.stack(scores), deltas.unflatten(1, (-1, 4))


@pytest.mark.parametrize("head", TWO_STAGES)
def test_a_roi_head_keeps_its_scores_and_boxes_by_name(head):
    old = trained(TWO_STAGES[head])
    scores, deltas = roi_outputs(old)
    new_scores, new_deltas = roi_outputs(carried_over(old, TWO_STAGES[head], WANTED))
    torch.testing.assert_close(new_scores[..., [0, 2, 3]], scores[..., [2, 0, 3]])
    torch.testing.assert_close(new_deltas[:, [0, 2]], deltas[:, [2, 0]])
    added, _ = roi_outputs(carried_over(old, TWO_STAGES[head], ADDED))
    torch.testing.assert_close(added.softmax(-1)[..., 1:], scores.softmax(-1), rtol=0.02, atol=0)


@pytest.mark.parametrize("head", SEGMENTERS)
def test_a_decode_head_keeps_its_logits_by_name_and_a_new_class_wins_no_pixel(head):
    old = trained(SEGMENTERS[head])
    outputs = [m(IMAGE)["seg"] for m in (old, carried_over(old, SEGMENTERS[head], WANTED))]
    for before, after in zip(*([o] if torch.is_tensor(o) else o for o in outputs), strict=True):
        torch.testing.assert_close(after[:, [0, 1, 3]], before[:, [3, 0, 2]])
        assert after.softmax(dim=1)[:, 2].max() < 0.01


def objectness(model):
    scores = model(IMAGE)["det"][0][0]
    return scores.unflatten(1, (2, -1)).amax(dim=2)


@pytest.mark.parametrize("partly", [False, True])
def test_an_rpn_alone_that_gains_a_roi_head_proposes_as_before(partly):
    old = trained(RPN_ALONE, classes=dict(det=["bee"]))
    new = model_with(TWO_STAGES["ChainedCascadeRoIHead"], partly_labelled_classes=partly).eval()
    weights = weights_for_classes(new, old.state_dict(), old.classes, new.classes)
    missing, _ = new.load_state_dict(weights, strict=False)
    assert {key.partition(".")[0] for key in missing} == {"roi_head"}
    torch.testing.assert_close(objectness(new), objectness(old))


def test_an_rpn_with_a_score_for_each_class_proposes_as_before():
    parts = TWO_STAGES["StandardRoIHead"]
    old = trained(parts, partly_labelled_classes=True)
    new = carried_over(old, parts, ADDED, partly_labelled_classes=True)
    torch.testing.assert_close(new(IMAGE)["det"][0][0][:, 1:4], old(IMAGE)["det"][0][0][:, :3])
    torch.testing.assert_close(objectness(new), objectness(old))


def test_a_plain_rpn_can_be_joined_where_classes_are_partly_labelled():
    stream = dict(type="VGGStream", widths=[2] * 5, pretrained=None)
    backbone = dict(type="TwoStreams", det=stream, seg=None)
    old = trained(TWO_STAGES["StandardRoIHead"], backbone=backbone)
    new = model_with(TWO_STAGES["StandardRoIHead"], backbone=backbone, partly_labelled_classes=True)
    copy_single_task(new, "det", old.state_dict(), "det.pth")
    torch.testing.assert_close(objectness(new), objectness(old))


def test_classes_that_were_all_renamed_keep_their_places():
    old = trained(TWO_STAGES["StandardRoIHead"], partly_labelled_classes=True)
    renamed = dict(det=["Ameise", "Biene", "Kuh"])
    new = carried_over(old, TWO_STAGES["StandardRoIHead"], renamed, partly_labelled_classes=True)
    torch.testing.assert_close(new.state_dict(), old.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("head", SEGMENTERS)
def test_the_classes_that_replace_a_background_get_its_logits(head):
    old = trained(SEGMENTERS[head], classes=dict(CLASSES, seg=["Background", "cat"]))
    new = carried_over(old, SEGMENTERS[head], dict(CLASSES, seg=["cat", "road", "sky"]))
    outputs = [model(IMAGE)["seg"] for model in (old, new)]
    for before, after in zip(*([o] if torch.is_tensor(o) else o for o in outputs), strict=True):
        torch.testing.assert_close(after, before[:, [1, 0, 0]])
