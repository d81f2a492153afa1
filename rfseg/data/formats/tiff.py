"""TIFF pictures and stacks, with ImageJ's and OME's scales, through tifffile."""

import math
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT

from rfseg.data.formats.picture import TURNED, spacing_from_dpi, through_palette
from rfseg.data.formats.stored import (
    MAX_SIDE,
    MILLIMETRES,
    Grid,
    Stored,
    Unusable,
    check_complete,
    check_size,
)

_UNITS_AN_INCH: dict[int, float] = {
    RESUNIT.INCH: 1.0,
    RESUNIT.CENTIMETER: 2.54,
    RESUNIT.MILLIMETER: 25.4,
    RESUNIT.MICROMETER: 25400.0,
}
# For each value of the orientation tag, the stored axes to reverse; from 5 on, rows and columns then swap.
_REVERSED = {2: (-1,), 3: (-2, -1), 4: (-2,), 5: (), 6: (-2,), 7: (-2, -1), 8: (-1,)}


def read(path: Path, as_mask: bool) -> Stored:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        pixels = _decode(file, path.stat().st_size)
        spacing = _spacing(file)
        orientation = page.tags.valueof("Orientation", 1)
        colour = page.photometric in (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR) or bool(page.extrasamples == (2,))
        if page.photometric == PHOTOMETRIC.PALETTE:
            palette = np.asarray(page.colormap).T
            palette = palette >> (8 if palette.max() > 255 else 0)
            pixels = through_palette(pixels[0].astype(np.uint16), palette.astype(np.uint8), as_mask)
            colour = pixels.ndim == 4
            pixels = np.moveaxis(pixels, -1, 0) if colour else pixels[None]
        elif page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype.kind in "bu" and not as_mask:
            pixels = ~pixels if pixels.dtype == bool else (2**page.bitspersample - 1) - pixels
        elif page.photometric == PHOTOMETRIC.MINISWHITE and pixels.dtype == bool and pixels.mean() > 0.5:
            raise Unusable(
                "stores white as 0 and is mostly black, so it is unclear which of the two is the label. "
                "Save it as a PNG with the label in white."
            )
        lossy = page.compression == COMPRESSION.JPEG
    if orientation in _REVERSED:
        pixels = np.flip(pixels, _REVERSED[orientation])
        if orientation > 4:
            pixels, spacing = pixels.swapaxes(-2, -1), (spacing[1], spacing[0], spacing[2])
    pixels = pixels.transpose(0, 3, 2, 1)
    grid = Grid(pixels.shape[1:], spacing, frames=True)
    return Stored(pixels, grid, colour, lossy, notes=(TURNED,) if orientation in _REVERSED else ())


def _decode(file: tifffile.TiffFile, file_size: int) -> np.ndarray:
    """Pixels as (channels, pages, rows, columns)."""
    first = file.pages.first
    check_size(
        (first.imagewidth, first.imagelength, min(len(file.pages), MAX_SIDE + 1)), first.samplesperpixel
    )
    if first.is_tiled:
        check_size((first.tilewidth, first.tilelength, first.tiledepth), first.samplesperpixel)
    parts = [series for series in file.series if not series.keyframe.is_reduced] or file.series
    if len({(series.shape, series.dtype) for series in parts}) > 1 or len(parts) > 1 < len(parts[0]):
        raise Unusable(
            "has pages of unequal size or type, so it is not a volume. Save each as a file of its own."
        )
    sizes = dict(zip(parts[0].axes, parts[0].shape, strict=True))
    channel_axes = [index for index, axis in enumerate(parts[0].axes) if axis in "CS"]
    channels = math.prod(sizes.get(axis, 1) for axis in "CS")
    pages = len(parts) * parts[0].size // max(1, channels * sizes["X"] * sizes["Y"])
    check_size((sizes["X"], sizes["Y"], pages), channels, parts[0].dtype.itemsize)
    if (
        sum(size > 1 for axis, size in zip(parts[0].axes, parts[0].shape, strict=True) if axis not in "CSYX")
        > 1
    ):
        raise Unusable(
            "is a series of stacks, with more than three axes. Save each stack as a file of its own."
        )
    # Where the chain of pages breaks, tifffile keeps those before the break. A whole chain ends in zero.
    file.filehandle.seek(file.pages.next_page_offset or 0)
    broken = file.filehandle.read(file.tiff.offsetsize) != bytes(file.tiff.offsetsize)
    if broken or (file.imagej_metadata or {}).get("images", 0) > pages * channels:
        raise ValueError("some of its pages are missing")
    for page in (page for series in parts for page in series):
        if page is None:
            raise ValueError("some of its pages are missing")
        check_complete(max(map(sum, zip(page.dataoffsets, page.databytecounts, strict=True))), file_size)
    stack = np.stack([series.asarray(maxworkers=1) for series in parts])
    stack = np.moveaxis(stack, [axis + 1 for axis in channel_axes], range(len(channel_axes)))
    return stack.reshape(channels, pages, sizes["Y"], sizes["X"])


def _spacing(file: tifffile.TiffFile) -> tuple[float, float, float]:
    """Millimetres across columns, rows and pages, with NaN for what the file does not say."""
    if file.ome_metadata:
        image: Any = tifffile.xml2dict(file.ome_metadata)["OME"]["Image"]
        fields = (image[0] if isinstance(image, list) else image)["Pixels"]
        x, y, z = (
            fields.get(f"PhysicalSize{axis}", math.nan)
            * MILLIMETRES.get(fields.get(f"PhysicalSize{axis}Unit", "um"), math.nan)
            for axis in "XYZ"
        )
        return x, y, z
    page = file.pages.first
    across, down = page.resolution
    imagej = file.imagej_metadata or {}
    if (unit := MILLIMETRES.get(str(imagej.get("unit")).lower())) and across and down:
        return unit / across, unit / down, unit * imagej.get("spacing", math.nan)
    units = _UNITS_AN_INCH.get(page.resolutionunit, 0)
    x, y = spacing_from_dpi((across * units, down * units)) or (math.nan, math.nan)
    return x, y, math.nan
