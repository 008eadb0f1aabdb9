"""Decoding video files and V4L2 cameras, for importers and for `run`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from actpred.errors import ActpredError, first_line


def decode_video(path: Path, container_format: str | None = None) -> Iterator[Any]:
    """PyAV's frames, in order."""
    import av

    try:
        with av.open(str(path.absolute()), format=container_format) as container:
            stream: Any = container.streams.video[0]
            if path.is_file():  # threads hold frames back, which a live camera cannot afford
                stream.codec_context.thread_type = "AUTO"
            yield from container.decode(stream)
    except (av.FFmpegError, IndexError) as error:
        raise ActpredError(f"{path} cannot be read as a video or camera: {first_line(error)}") from None
