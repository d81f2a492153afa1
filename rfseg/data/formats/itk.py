"""NRRD, Slicer segmentations and MetaImage, through SimpleITK."""

import re
import threading
import zlib
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from rfseg.data.formats.stored import (
    LPS_TO_RAS,
    MILLIMETRES,
    Grid,
    Segment,
    Stored,
    Unusable,
    check_complete,
    check_size,
    placed_grid,
)
from rfseg.data.names import extension, scan_files, text_header

# ITK's NRRD and MetaImage code keeps state in globals.
_ONE_AT_A_TIME = threading.Lock()
_PLACING_FIELDS = {
    "spacedirections",
    "transformmatrix",
    "orientation",
    "rotation",
    "offset",
    "origin",
    "position",
}
_SPACING_FIELDS = {"spacings", "elementspacing", "elementsize"}
_CHUNK_BYTES = 1 << 14


def read(path: Path, as_mask: bool) -> Stored:
    fields = text_header(path)
    reader = _open(path, fields)
    grid = _grid(reader, fields)
    components = reader.GetNumberOfComponents()
    channels = components * int(np.prod(reader.GetSize()[3:]))
    itemsize = sitk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
    size = check_size(grid.shape, channels, itemsize)
    if "elementdatafile" in fields:
        _check_metaimage_data(path, fields, size)
    with _ONE_AT_A_TIME:
        image = reader.Execute()
    stored = sitk.GetArrayFromImage(image).reshape(-1, *grid.shape[::-1], components)
    pixels = np.moveaxis(stored.T, -1, 0).reshape(channels, *grid.shape)
    segments = _segments(reader) if as_mask else ()
    looks_colour = "color" in fields.get("kinds", "") or (len(grid.axes) == 2 and pixels.dtype == np.uint8)
    return Stored(
        pixels, grid, colour=components in (3, 4) and looks_colour and not segments, segments=segments
    )


def read_grid(path: Path) -> Grid:
    """The grid in the file's own unit, which is what ITK shows and so what a mask must be written in."""
    fields = text_header(path)
    return _grid(_open(path, fields), {key: text for key, text in fields.items() if key != "spaceunits"})


def write(pixels: np.ndarray, path: Path, grid: Grid) -> None:
    """Write pixels in the file's axis order, as one compressed file."""
    image = sitk.GetImageFromArray(pixels.T, isVector=False)
    dims = pixels.ndim
    if grid.spacing:
        image.SetSpacing(np.nan_to_num(grid.spacing, nan=1.0).tolist())
    if grid.affine is not None:
        affine = LPS_TO_RAS @ grid.affine
        image.SetOrigin(affine[:dims, 3].tolist())
        image.SetDirection((affine[:dims, :dims] / image.GetSpacing()).ravel().tolist())
    # ITK knows its extensions only in lower case.
    plain = path.with_suffix(path.suffix.lower())
    try:
        with _ONE_AT_A_TIME:
            sitk.WriteImage(image, str(plain), useCompression=True, compressionLevel=1)
        plain.replace(path)
    except RuntimeError as error:
        plain.unlink(missing_ok=True)
        raise OSError(str(error).strip().splitlines()[-1]) from error


def _open(path: Path, fields: dict[str, str]) -> sitk.ImageFileReader:
    data = fields.get("elementdatafile") or fields.get("datafile") or "LOCAL"
    if data.upper() != "LOCAL" and len(scan_files(path)) == 1:
        raise Unusable(
            f"is only a header, and its data '{data[:100]}' are not one file beside it. "
            "Put that file there, or save the scan as a single file."
        )
    is_nrrd = extension(path).endswith((".nrrd", ".nhdr"))
    if is_nrrd and fields.get("byteskip") == "-1" and fields.get("encoding") != "raw":
        raise Unusable("asks for compressed data of any size to be unpacked. Save it again as a .nrrd file.")
    # ITK takes sizes on trust, so they are checked before it sees them.
    sides = fields.get("sizes" if is_nrrd else "dimsize", "").split()
    if not 2 <= len(sides) <= 5 or int(fields.get("dimension" if is_nrrd else "ndims", 0)) != len(sides):
        raise ValueError("its header gives no size of two to five axes")
    check_size([int(side) for side in sides])
    reader = sitk.ImageFileReader()
    reader.SetImageIO("NrrdImageIO" if is_nrrd else "MetaImageIO")
    reader.SetFileName(str(path))
    with _ONE_AT_A_TIME:
        reader.ReadImageInformation()
    return reader


def _grid(reader: sitk.ImageFileReader, fields: dict[str, str]) -> Grid:
    shape = reader.GetSize()[:3]
    dims = len(shape)
    unit = re.search(r'"([^"]+)"', fields.get("spaceunits", ""))
    scale = MILLIMETRES.get(unit[1].lower(), 1.0) if unit else 1.0
    spacing = np.array(reader.GetSpacing()[:dims]) * scale
    if not _PLACING_FIELDS & fields.keys():
        return Grid(shape, tuple(spacing.tolist()) if _SPACING_FIELDS & fields.keys() else None)
    affine = np.eye(4)
    affine[:dims, :dims] = (
        np.reshape(reader.GetDirection(), (reader.GetDimension(), -1))[:dims, :dims] * spacing
    )
    affine[:dims, 3] = np.array(reader.GetOrigin()[:dims]) * scale
    return placed_grid(shape, LPS_TO_RAS @ affine)


def _check_metaimage_data(path: Path, fields: dict[str, str], size: int) -> None:
    """MetaIO fills in for compressed data that are cut short or damaged, and reports success."""
    data = scan_files(path)[-1]
    if fields.get("compresseddata", "false")[:1].lower() not in "t1":
        check_complete(size, data.stat().st_size)
        return
    with data.open("rb") as file:
        if data == path:
            next(line for line in file if line.lstrip().startswith(b"ElementDataFile"))
        stream, count = zlib.decompressobj(zlib.MAX_WBITS | 32), 0
        while count <= size and not stream.eof and (chunk := file.read(_CHUNK_BYTES)):
            count += len(stream.decompress(chunk))
    if count > size:
        raise ValueError("it holds more data than its header says")
    check_complete(size, count if stream.eof else 0)


def _segments(reader: sitk.ImageFileReader) -> tuple[Segment, ...]:
    def field(index: int, name: str, default: object) -> str:
        key = f"Segment{index}_{name}"
        return reader.GetMetaData(key) if reader.HasMetaDataKey(key) else str(default)

    keys = (re.fullmatch(r"Segment(\d+)_Name", key) for key in reader.GetMetaDataKeys())
    layered = reader.GetNumberOfComponents() > 1
    # Before Slicer 4.11 each segment had a layer to itself, with the value 1.
    return tuple(
        Segment(
            field(index, "Name", ""),
            int(field(index, "Layer", index if layered else 0)),
            int(field(index, "LabelValue", 1)),
        )
        for index in sorted(int(key[1]) for key in keys if key)
    )
