import pytest

from mmxconn.datasets.scales import scale_for

PHOTOS = dict(
    source="photos", scale=0.5, sizes=[[w, h] for w in range(330, 900, 50) for h in (335, 395, 505)]
)
CAMERA = dict(source="camera", scale=2, sizes=[[480, 360]])
DRONE = dict(source="drone", scale=0.25, sizes=[[3840, 2160]])


@pytest.mark.parametrize(
    "size, scale",
    [((480, 360), 2), ((479, 362), 0.5), ((480, 335), 0.5), ((3840, 2048), 0.25)],
)
def test_a_photo_that_is_nearly_a_cameras_size_keeps_the_photos_scale(size, scale):
    assert scale_for([CAMERA, PHOTOS, DRONE], *size) == scale


def test_between_cameras_the_nearer_one_counts():
    assert scale_for([DRONE, CAMERA], 640, 480) == 2
    assert scale_for([DRONE, CAMERA], 1920, 1080) == 0.25
