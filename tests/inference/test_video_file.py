from contextlib import closing

import numpy as np
import pytest

from mmxconn.datasets.formats.media import open_media
from mmxconn.inference.video_file import VideoFile


def test_pictures_of_a_changing_size_take_the_first_ones_and_keep_their_colour(tmp_path):
    with closing(VideoFile(tmp_path / "a.mp4", fps=10)) as video:
        for number, size in enumerate([(32, 48), (65, 81), (16, 16)]):
            video.write(np.full((*size, 3), (30, 200, 60), np.uint8), number / 10)
    images = [frame.image for frame in open_media(tmp_path / "a.mp4").frames]
    assert [image.shape for image in images] == [(32, 48, 3)] * 3
    assert images[1][-1, -1].tolist() == pytest.approx([30, 200, 60], abs=5)
