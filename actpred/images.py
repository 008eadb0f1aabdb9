"""The one decode and the one resize that training, prediction and calibration share."""

import functools
import io
import os
import warnings
from typing import IO, TypeAlias

import numpy as np
from PIL import Image, ImageOps

from actpred.errors import ActpredError
from actpred.utils.fields import Crop, Size

SMALL = 320  # pixels; up to here the model would notice JPEG's halved colour, which live frames lack

SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp")
MAX_PIXELS = 64_000_000
NO_CROP = Crop()


def save_jpeg(pixels: np.ndarray, target: os.PathLike | IO[bytes]) -> None:
    """Write RGB pixels. Other threads can run meanwhile only if the target is a real file."""
    Image.fromarray(pixels).save(target, "JPEG", quality=95, subsampling=0 if max(pixels.shape) <= SMALL else 2)


def jpeg(pixels: np.ndarray) -> bytes:
    """RGB pixels as a JPEG file."""
    save_jpeg(pixels, buffer := io.BytesIO())
    return buffer.getvalue()


Picture: TypeAlias = np.ndarray | Image.Image | str | os.PathLike

warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # our own limit is lower


def decode(source: str | os.PathLike | IO[bytes], name: str | None = None) -> np.ndarray:
    """An image file as upright RGB pixels. `name` stands for a source that is no file in messages."""
    try:
        with Image.open(source, formats=("JPEG", "PNG", "BMP", "WEBP")) as image:
            if image.width * image.height > MAX_PIXELS:
                raise ValueError(f"{image.width}x{image.height} is over {MAX_PIXELS:,} pixels")
            ImageOps.exif_transpose(image, in_place=True)
            return to_rgb(image)
    except FileNotFoundError:
        raise ActpredError(f"{source} does not exist") from None
    except (OSError, ValueError, SyntaxError, Image.DecompressionBombError) as error:
        cause = "damaged, or another format" if isinstance(error, Image.UnidentifiedImageError) else error
        remedy = "" if name else "; replace or delete it"
        raise ActpredError(f"{name or source} is not a usable image ({cause}){remedy}") from None


def to_rgb(picture: Picture, bgr: bool = False) -> np.ndarray:
    """(height, width, 3) uint8, possibly a view of the caller's array. `bgr` describes arrays only."""
    if isinstance(picture, str | os.PathLike):
        return decode(picture)
    if isinstance(picture, Image.Image):
        if 0x0112 in picture.getexif():  # orientation
            picture = ImageOps.exif_transpose(picture)
        if picture.mode.startswith("I"):  # convert() would saturate 16-bit grey
            return to_rgb(np.asarray(picture).astype(np.uint16))
        return np.asarray(picture if picture.mode == "RGB" else picture.convert("RGB"))
    pixels = np.atleast_3d(picture)
    if pixels.dtype == np.uint16:
        pixels = (pixels >> 8).astype(np.uint8)
    if pixels.dtype != np.uint8 or pixels.ndim != 3 or pixels.shape[2] not in (1, 3, 4) or not pixels.size:
        found = f"{pixels.dtype} {np.shape(picture)}" if pixels.dtype != object else type(picture).__name__
        raise ActpredError(f"an image must be a uint8 array of shape (height, width, 3), not {found}")
    if pixels.shape[2] == 1:
        return pixels.repeat(3, 2)
    return pixels[..., 2::-1] if bgr else pixels[..., :3]


@functools.lru_cache(64)
def _taps(source: int, target: int, cut: tuple[float, float], max_taps: int | None, channels: int) -> np.ndarray:
    """(taps, target * channels) source positions, spread over each target cell so densely that none is skipped."""
    first = int(source * cut[0] / 100)
    length = source - int(source * cut[1] / 100) - first
    taps = 1 if length == target else min(max_taps or length + 1, max(2, -(-length // target)))
    centres = (np.arange(target) + (np.arange(taps)[:, None] + 0.5) / taps) * length / target
    return ((first + centres.astype(np.intp))[..., None] * channels + np.arange(channels)).reshape(taps, -1)


def prepare(
    picture: Picture, size: Size, bgr: bool = False, crop: Crop = NO_CROP, max_taps: int | None = None
) -> np.ndarray:
    """A new RGB array of `size`, each pixel the mean of its cell of the picture.

    With `max_taps`, only that many rows and columns of a cell are read, as format 1 models were trained.
    """
    pixels = to_rgb(picture)  # channels are swapped last, where the image is small
    rows = _taps(pixels.shape[0], size.height, crop[:2], max_taps, 1)
    columns = _taps(pixels.shape[1], size.width, crop[2:], max_taps, 3)
    count = len(rows) * len(columns)
    lines = pixels[rows[0]].astype(np.min_scalar_type(256 * len(rows)))
    for tap in rows[1:]:  # one at a time, because a copy of a large picture would not fit in the cache
        lines += pixels[tap]
    samples = lines.reshape(size.height, -1).take(columns, 1, mode="wrap")  # the quickest mode
    total = np.add.reduce(samples, 1, np.min_scalar_type(256 * count), initial=count // 2)
    small = (total // count).astype(np.uint8).reshape(*size, 3)
    return small[..., ::-1].copy() if bgr and isinstance(picture, np.ndarray) else small


def shrunk(pixels: np.ndarray) -> np.ndarray:
    """For showing to a person: the same shape, at most 320 pixels a side."""
    image = Image.fromarray(pixels)
    image.thumbnail((320, 320))
    return np.asarray(image)
