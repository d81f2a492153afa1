"""What every reader returns, and the size limits that it checks before it decodes."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from rfseg.data.names import scan_files

MAX_SIDE = 32_768
MAX_SLICE_PIXELS = 8192 * 8192
MAX_VALUES = 512 * 512 * 2048
MAX_BYTES = 2 * 1024**3
DEFLATE_RATIO = 1032  # no gzip or zlib stream grows by more than this
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)
MILLIMETRES = {
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "micron", "microns", "micrometer"), 1e-3),
    **{"nm": 1e-6, "mm": 1.0, "cm": 10.0, "m": 1e3, "meter": 1e3},
}


class Unusable(Exception):
    """Why a file is refused, and the remedy, worded to follow the file's name."""


@dataclass(frozen=True)
class Grid:
    """A file's own grid: two or three axes with the fastest first, so a picture is (columns, rows).

    `spacing` has NaN along an axis where it is unknown; `affine` leads to RAS+ millimetres.
    """

    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None = None
    affine: np.ndarray | None = None
    frames: bool = False

    @property
    def axes(self) -> tuple[int, ...]:
        """The file's axes in the order of a `Scan`. A volume's single slice is left out."""
        axes = list(range(len(self.shape)))
        if len(axes) == 3 and 1 in self.shape:
            axes.remove(max(axis for axis in axes if self.shape[axis] == 1))
        if len(axes) == 2 or self.frames:
            axes[:2] = axes[1], axes[0]
        return tuple(axes)

    @property
    def order(self) -> tuple[int, ...]:
        """`axes`, and then the one that was left out."""
        return (*self.axes, *(axis for axis in range(len(self.shape)) if axis not in self.axes))


@dataclass(frozen=True)
class Segment:
    """A named part of a Slicer segmentation: the pixels of one layer that have one value."""

    name: str
    layer: int
    value: int


@dataclass(frozen=True)
class Stored:
    """A file's pixels `(channels, *grid.shape)`. With `colour` they are grey or RGB, and perhaps alpha."""

    pixels: np.ndarray
    grid: Grid
    colour: bool = False
    lossy: bool = False
    segments: tuple[Segment, ...] = ()
    notes: tuple[str, ...] = ()


def placed_grid(shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    """The grid that an affine describes. One that spans no space counts as left blank."""
    if not np.isfinite(affine).all():
        return Grid(shape)
    affine = affine.astype(float)
    for axis, size in enumerate((*shape, 1)[:3]):
        if size == 1 and not affine[:3, axis].any():
            affine[:3, axis] = np.cross(affine[:3, (axis + 1) % 3], affine[:3, (axis + 2) % 3])
    if np.linalg.matrix_rank(affine[:3, :3]) < 3:
        return Grid(shape)
    return Grid(shape, tuple(np.linalg.norm(affine[:3, : len(shape)], axis=0).tolist()), affine)


def check_size(shape: Sequence[int], channels: int = 1, itemsize: int = 1) -> int:
    """Refuse a header that claims too much. Returns the number of bytes that it claims."""
    sides = [int(side) for side in shape]
    values = math.prod(sides) * int(channels)
    claim = " x ".join(map(str, sides)) + " pixels" + (f" in {channels} channels" if channels != 1 else "")
    if len(sides) < 2 or min(*sides, channels) < 1:
        raise Unusable(f"holds no image: its header gives {claim}. Export it again.")
    if (
        max(sides) > MAX_SIDE
        or math.prod(sorted(sides)[-2:]) > MAX_SLICE_PIXELS
        or values > MAX_VALUES
        or values * itemsize > MAX_BYTES
    ):
        raise Unusable(
            f"claims {claim}, which is past the size limit ({MAX_SIDE:,} a side, {MAX_SLICE_PIXELS:,} a "
            f"slice, {MAX_VALUES:,} values or {MAX_BYTES >> 30} GiB in all). Crop or downsample it; if it "
            "is not that large, its header is damaged: export it again."
        )
    return values * itemsize


def check_complete(claimed: int, present: int) -> None:
    """Refuse a file that cannot hold the bytes that its header claims."""
    if present < claimed:
        raise Unusable(
            f"is truncated: its header promises {claimed:,} bytes of pixels, and they are not all there. "
            "Copy or export it again."
        )


def check_compressed(path: Path, start: int, claimed: int) -> None:
    """Refuse a gzip or zlib stream that is damaged or not of the size claimed, keeping none of it."""
    stream, count = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
    with path.open("rb") as file:
        file.seek(start)
        while count <= claimed and not stream.eof and (chunk := file.read(1 << 13)):
            count += len(stream.decompress(chunk))
    if count > claimed:
        raise ValueError("it holds more data than its header says")
    check_complete(claimed, count if stream.eof else 0)


def data_file(path: Path, named: str | None) -> Path:
    """The file with a header's pixels: the one that it names, or else the header's own."""
    data = scan_files(path)[-1]
    if named and named.upper() != "LOCAL" and data == path:
        raise Unusable(
            f"is only a header, and its data, '{named[:100]}', are not one file beside it. "
            "Put that file there, or save the scan as a single file."
        )
    return data


def rescaled(pixels: np.ndarray, slope: float, intercept: float) -> np.ndarray:
    if slope == 1 and intercept == 0:
        return pixels
    scaled = np.multiply(pixels, slope, dtype=np.float32)
    scaled += intercept
    return scaled


def grey(colours: np.ndarray) -> np.ndarray:
    """One channel of the same type from grey or RGB channels. Alpha is ignored."""
    if len(colours) < 3 or (
        np.array_equal(colours[0], colours[1]) and np.array_equal(colours[0], colours[2])
    ):
        return colours[:1].copy()
    luma = _LUMA[0] * colours[0] + _LUMA[1] * colours[1] + _LUMA[2] * colours[2]
    return (luma if colours.dtype.kind == "f" else np.rint(luma)).astype(colours.dtype)[None]
