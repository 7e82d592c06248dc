"""Reads a written page, and makes up a test to write one from."""

from html.parser import HTMLParser

import numpy as np

from mmxconn.report import tested
from mmxconn.report.box_tally import BoxTally
from mmxconn.report.pixel_tally import PixelTally


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.rows, self._texts = [], [], [], []
        self._is_in_cell = False
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "".join(self._texts)

    def handle_starttag(self, tag, attrs):
        self.tags.append(tag)
        self.attributes += attrs
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self._is_in_cell = True

    def handle_endtag(self, tag):
        self._is_in_cell &= tag not in ("td", "th")

    def handle_data(self, data):
        self._texts.append(data)
        if self._is_in_cell:
            self.rows[-1][-1] += data

    def row(self, name, column):
        """The first row of this name in a table that has this column, by headings."""
        start = next(n for n, row in enumerate(self.rows) if column in row)
        cells = next(row for row in self.rows[start:] if row[0].removesuffix("too few") == name)
        return dict(zip(self.rows[start], cells, strict=True))

    def assert_stands_alone(self):
        assert not {"script", "link", "iframe", "object"} & set(self.tags)
        for name, value in self.attributes:
            assert not name.startswith("on")
            assert name not in ("src", "href") or value.startswith(("data:image/", "#"))


def random_boxes(random, classes):
    """One image's truth and predictions, as a tally takes them. Many predictions fit a box."""
    count = random.integers(0, 8)
    corners = random.integers(0, 90, (count, 2))
    truth = np.column_stack(
        [
            *(corners, corners + random.integers(8, 40, (count, 2))),
            *(random.integers(0, classes, count), random.random(count) > 0.15),
        ]
    ).astype(np.float32)
    predicted = truth[random.integers(0, max(count, 1), 2 * count)]
    predicted[:, :4] += random.integers(-4, 5, (2 * count, 4))
    is_confused = random.random(2 * count) < 0.3
    predicted[is_confused, 4] = random.integers(0, classes, is_confused.sum())
    predicted[:, 5] = random.random(2 * count)
    truth[(truth[:, 5] == 0) & (random.random(count) < 0.5), 4] = -1
    return truth, predicted


def random_masks(random, classes):
    truth = random.integers(0, classes, (6, 8))
    predicted = np.where(random.random((6, 8)) < 0.3, random.integers(0, classes, (6, 8)), truth)
    truth[0, 0] = predicted[1, 1] = 255
    return [np.kron(each, np.ones((20, 20), int)) for each in (truth, predicted)]


def made_up_source(names, images, file_name="photo.jpg"):
    random = np.random.default_rng(0)
    boxes, pixels = BoxTally([0.4] * len(names)), PixelTally(len(names))
    for index in range(images):
        boxes.add(index, *random_boxes(random, len(names)))
        pixels.add(index, *random_masks(random, len(names)))
    boxes.finish()
    return source_of(names, boxes, pixels, file_name)


def source_of(names, boxes=None, pixels=None, file_name="photo.jpg", **fields):
    return tested.TestedSource(
        name=names[0],
        classes=dict(det=names, seg=names),
        palette=np.random.default_rng(0).integers(0, 256, (len(names), 3)).tolist(),
        image=lambda index: (file_name, np.full((120, 160, 3), 90, np.uint8)),
        boxes=boxes,
        pixels=pixels,
        **fields,
    )
