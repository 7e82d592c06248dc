"""The frames of a dataset without labels: a video, or a folder of images and videos."""

from collections.abc import Iterator

from mmxconn.console.progress import progress
from mmxconn.datasets.folder.labels import Labels
from mmxconn.datasets.folder.locations import Locations
from mmxconn.datasets.folder.pairing import Pairing
from mmxconn.datasets.formats.file_names import files_in
from mmxconn.datasets.formats.media import VIDEO_SUFFIXES
from mmxconn.datasets.formats.video_frames import list_video_frames
from mmxconn.datasets.listing import Findings
from mmxconn.errors import InputError


def unlabelled_frames(
    where: Locations, labels: Labels, per_second: float, findings: Findings
) -> Iterator[dict]:
    folder, videos = where.images.parent, [where.images]
    if not where.images.is_file():
        folder, videos = where.images, [] if where.only else files_in(where.images, VIDEO_SUFFIXES)
        yield from Pairing(where, labels, findings, videos).frames()
    for path in progress(videos, "Reading videos"):
        name = path.relative_to(folder).as_posix()
        try:
            for frame in list_video_frames(path, per_second):
                yield dict(frame, img_id=f"{name}/{frame['frame_number']:06d}", img_path=str(path))
        except InputError as error:
            findings.faults.append(str(error))
