"""Decoding video files and V4L2 cameras, for importers and for `run`."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from actpred.errors import ActpredError, first_line


@contextmanager
def _opened(path: Path, container_format: str | None) -> Iterator[tuple[Any, Any]]:
    import av

    try:
        with av.open(str(path.absolute()), format=container_format) as container:
            yield container, container.streams.video[0]
    except (av.FFmpegError, IndexError) as error:
        raise ActpredError(f"{path} cannot be read as a video or camera: {first_line(error)}") from None


def decode_video(path: Path, container_format: str | None = None) -> Iterator[Any]:
    """PyAV's frames, in order."""
    with _opened(path, container_format) as (container, stream):
        if path.is_file():  # threads hold frames back, which a live camera cannot afford
            stream.codec_context.thread_type = "AUTO"
        yield from container.decode(stream)


def frame_times(path: Path, container_format: str | None = None) -> list[float]:
    """When each frame is shown, in seconds, without decoding any."""
    with _opened(path, container_format) as (container, stream):
        shown = (packet for packet in container.demux(stream) if packet.pts is not None and not packet.is_discard)
        return sorted(float(packet.pts * stream.time_base) for packet in shown)
