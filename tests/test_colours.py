import numpy as np
import pytest
from scipy.spatial.distance import cdist, pdist

from mmxconn.colours import YELLOW, _places, box_colours, distinct_colours, ink_on, mask_colours
from mmxconn.datasets.public.cityscapes import _COLOURS


@pytest.mark.parametrize(("count", "gap"), [(2, 25), (10, 14), (20, 12), (150, 5)])
def test_no_two_classes_of_either_task_look_alike(count, gap):
    masks = distinct_colours(count)
    boxes = box_colours(distinct_colours(count), masks)
    assert pdist(_places([*masks, *boxes])).min() > gap
    assert mask_colours(masks) == masks and box_colours(boxes, masks) == boxes


def test_a_datasets_colours_stay_unless_they_look_alike():
    known = [tuple(colour) for colour in _COLOURS.values()]
    assert mask_colours(known) == known and box_colours([(220, 20, 60)]) == [YELLOW]
    greys = mask_colours([(n, n, n) for n in range(4)])
    assert greys[0] == (0, 0, 0) and pdist(_places(greys)).min() > 25
    assert cdist(_places(box_colours([(1, 2, 3)], [YELLOW])), _places([YELLOW])) > 25


def test_letters_have_a_wcag_contrast_of_four_and_a_half_on_any_colour():
    for ground in np.random.default_rng(0).integers(256, size=(2000, 3)):
        shares = ground / 255
        linear = np.where(shares <= 0.04045, shares / 12.92, ((shares + 0.055) / 1.055) ** 2.4)
        light = linear @ [0.2126, 0.7152, 0.0722] + 0.05
        assert (1.05 / light if ink_on(tuple(ground))[0] else light / 0.05) >= 4.5
