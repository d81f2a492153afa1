"""MetaImage, through SimpleITK."""

import math
import threading
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from rfseg.data.formats.stored import (
    LPS_TO_RAS,
    Grid,
    Stored,
    check_complete,
    check_compressed,
    check_size,
    data_file,
    placed_grid,
)
from rfseg.data.names import text_header

_ONE_AT_A_TIME = threading.Lock()  # MetaIO keeps state in globals
_PLACING_FIELDS = {"transformmatrix", "orientation", "rotation", "offset", "origin", "position"}
_SPACING_FIELDS = {"elementspacing", "elementsize"}


def read(path: Path, as_mask: bool) -> Stored:
    fields, end = text_header(path)
    reader = _open(path, fields)
    grid = _grid(reader, fields)
    components = reader.GetNumberOfComponents()
    channels = components * math.prod(reader.GetSize()[3:])
    size = check_size(grid.shape, channels, sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent())
    data = data_file(path, fields["elementdatafile"])
    start = end if data == path else 0
    # MetaIO makes up compressed data that are cut short or damaged, and reports success.
    if fields.get("compresseddata", "").lower().startswith(("t", "1")):
        check_compressed(data, start, size)
        check_complete(int(fields.get("compresseddatasize", 0)), data.stat().st_size - start)
    else:
        check_complete(size, data.stat().st_size - start)
    with _ONE_AT_A_TIME:
        image = reader.Execute()
    stored = sitk.GetArrayFromImage(image).reshape(-1, *grid.shape[::-1], components)
    pixels = np.moveaxis(stored.T, -1, 0).reshape(channels, *grid.shape)
    return Stored(
        pixels, grid, colour=components in (3, 4) and len(grid.axes) == 2 and pixels.dtype == np.uint8
    )


def read_grid(path: Path) -> Grid:
    fields, _ = text_header(path)
    return _grid(_open(path, fields), fields)


def write(pixels: np.ndarray, path: Path, grid: Grid, source: Path) -> None:
    """Write pixels in the file's axis order, as one compressed file."""
    image = sitk.GetImageFromArray(pixels.T, isVector=False)
    dims = pixels.ndim
    if grid.spacing:
        image.SetSpacing(np.nan_to_num(grid.spacing, nan=1.0).tolist())
    if grid.affine is not None:
        affine = LPS_TO_RAS @ grid.affine
        image.SetOrigin(affine[:dims, 3].tolist())
        image.SetDirection((affine[:dims, :dims] / image.GetSpacing()).ravel().tolist())
    plain = path.with_suffix(".mha")  # ITK knows the extension only in lower case
    try:
        with _ONE_AT_A_TIME:
            sitk.WriteImage(image, str(plain), useCompression=True, compressionLevel=1)
        plain.replace(path)
    except RuntimeError as error:
        plain.unlink(missing_ok=True)
        raise OSError(str(error).strip().splitlines()[-1]) from error


def _open(path: Path, fields: dict[str, str]) -> sitk.ImageFileReader:
    # Sizes are checked before ITK sees them.
    sides = fields.get("dimsize", "").split()
    if (
        not 2 <= len(sides) <= 5
        or int(fields.get("ndims", 0)) != len(sides)
        or "elementdatafile" not in fields
    ):
        raise ValueError("its header is incomplete")
    check_size([int(side) for side in sides])
    reader = sitk.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    with _ONE_AT_A_TIME:
        reader.ReadImageInformation()
    return reader


def _grid(reader: sitk.ImageFileReader, fields: dict[str, str]) -> Grid:
    shape = reader.GetSize()[:3]
    dims = len(shape)
    spacing = reader.GetSpacing()[:dims]
    if not _PLACING_FIELDS & fields.keys():
        return Grid(shape, spacing if _SPACING_FIELDS & fields.keys() else None)
    affine = np.eye(4)
    affine[:dims, :dims] = (
        np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:dims, :dims] * spacing
    )
    affine[:dims, 3] = reader.GetOrigin()[:dims]
    return placed_grid(shape, LPS_TO_RAS @ affine)
