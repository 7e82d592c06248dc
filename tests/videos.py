"""Small video files, as cameras and editors write them."""

from fractions import Fraction

import av
import numpy as np


def noise(count, size=(48, 64)):
    """Hard to compress, so that every frame takes a like share of a file."""
    return np.random.default_rng(0).integers(0, 256, (count, *size, 3), np.uint8)


def write_video(
    path, images, *, codec="libx264", times=None, fps=10, sound=0, pix_fmt="yuv420p", **options
):
    """`times` are in frames of `fps`; `sound` is in seconds; `options` are the container's."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options=options) as container:
        stream = container.add_stream(codec, fps)
        stream.codec_context.height, stream.codec_context.width = images[0].shape[:2]
        stream.codec_context.pix_fmt = pix_fmt
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for time, image in zip(times or range(len(images)), images, strict=True):
            kind = "bgr24" if image.ndim == 3 else "gray16le"
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format=kind)
            frame.pts, frame.time_base = time, 1 / Fraction(fps)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = np.zeros((1, 8000 * sound), np.float32)
            frame = av.AudioFrame.from_ndarray(silence, format="fltp", layout="mono")
            frame.sample_rate, frame.pts = 8000, 0
            container.mux([*audio.encode(frame), *audio.encode()])
    return path
