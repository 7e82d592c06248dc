import tracemalloc

import numpy as np
import pytest

from mmxconn.visualization.overlay import Box, draw_overlay

RED, BLUE = (200, 0, 0), (0, 0, 200)


def test_it_tints_labels_frames_boxes_and_lists_both_below():
    image, labels = np.full((300, 90, 3), 100, np.uint8), np.zeros((300, 90), np.uint8)
    labels[280:], labels[290:] = 1, 255
    picture = draw_overlay(
        image,
        label_map=labels,
        mask_colours=[("a", RED), ("b", BLUE)],
        boxes=[Box([20, 40, 60, 80], "c", (0, 255, 9))],
        box_colours=[("c", (0, 255, 9))],
    )
    assert picture[[0, 285, 295], 0].tolist() == [[50, 50, 150], [150, 50, 50], [50, 50, 50]]
    assert picture[60, [20, 40, 60]].tolist() == [[9, 255, 0], [50, 50, 150], [9, 255, 0]]
    assert (picture[25:38, 20:30] != picture[0, 0]).any()  # the caption
    legend = set(map(tuple, picture[300:].reshape(-1, 3).tolist()))
    assert legend >= {RED[::-1], BLUE[::-1], (9, 255, 0)} and (image == 100).all()


@pytest.mark.parametrize("name", ["two\nlines", "\r\t\0\x1b[0m", "\ud800", "", "人" * 300])
def test_any_name_is_drawn_on_one_line(name):
    boxes = [Box(corners, name, RED) for corners in ([5, 5, 9, 9], [-9, -9, 0, 0], [70, 99, 0, 0])]
    image = np.zeros((40, 60, 3), np.uint8)
    assert draw_overlay(image, boxes=boxes, box_colours=[(name, RED)]).shape == (66, 60, 3)


def test_it_takes_little_more_memory_than_the_picture():
    image, labels = np.zeros((4000, 500, 3), np.uint8), np.zeros((4000, 500), np.uint8)
    tracemalloc.start()
    draw_overlay(image, label_map=labels, mask_colours=[("a", RED)])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.5 * image.nbytes


def test_captions_of_crowded_boxes_do_not_hide_each_other():
    image, colours = np.zeros((200, 200, 3), np.uint8), [(255, 0, 0), (0, 255, 0), (0, 0, 255)]
    boxes = [Box((40 + 9 * n, 50, 150, 150), "person 0.90", hue) for n, hue in enumerate(colours)]

    def pixels_of_captions(shown):
        with_them = draw_overlay(image, boxes=shown, legend=False)
        without = draw_overlay(image, boxes=[b._replace(caption="") for b in shown], legend=False)
        return (with_them != without).any(axis=2).sum()

    assert pixels_of_captions(boxes) > 0.85 * sum(pixels_of_captions([box]) for box in boxes)
