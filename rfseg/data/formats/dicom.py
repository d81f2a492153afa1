"""DICOM slices, series and multi-frame files, through pydicom."""

from collections.abc import Iterator
from contextlib import nullcontext
from itertools import islice
from pathlib import Path

import numpy as np
import pydicom
from pydicom.pixels import apply_color_lut, apply_modality_lut, iter_pixels, pixel_array
from pydicom.uid import JPEGBaseline8Bit, JPEGExtended12Bit

from rfseg.data.formats import blaming, dicom_codecs
from rfseg.data.formats.dicom_headers import (
    Slice,
    arrange,
    attribute,
    frame_count,
    read_header,
    sort_into_series,
)
from rfseg.data.formats.stored import Grid, Stored, Unusable, check_size, grey, rescaled
from rfseg.data.names import dicom_files

dicom_codecs.register()


def read(path: Path, as_mask: bool) -> Stored:
    headers = _headers(path)
    grid, order = _arranged(headers, as_mask)
    frames: list[np.ndarray] = []
    for file, header in headers.items():
        with blaming(file) if file != path else nullcontext():
            frames += _frames(file, header, as_mask)
    pixels = np.stack([frames[index] for index in order], axis=1).transpose(0, 3, 2, 1)
    first = next(iter(headers.values()))
    lossy = first.file_meta.TransferSyntaxUID in (JPEGBaseline8Bit, JPEGExtended12Bit)
    inverted = first.get("PhotometricInterpretation") == "MONOCHROME1" and not as_mask
    notes = ("MONOCHROME1 was inverted, so that bright is high.",) if inverted else ()
    return Stored(pixels, grid, colour=len(pixels) == 3, lossy=lossy, notes=notes)


def read_grid(path: Path) -> Grid:
    return _arranged(_headers(path), as_mask=False)[0]


def _headers(path: Path) -> dict[Path, pydicom.Dataset]:
    if not path.is_dir():
        return {path: read_header(path)}
    series, singles = sort_into_series(dicom_files(path))
    if len(series) > 1:
        raise Unusable(f"holds {len(series)} DICOM series. Put each in a folder of its own.")
    if not series and len(singles) != 1:
        raise Unusable(
            "is a folder, but not that of a DICOM series with slice positions. Give a file instead."
        )
    for file in singles:  # a damaged file may be the series' first or last slice
        with blaming(file):
            read_header(file)
    return {file: read_header(file) for file in (series[0] if series else singles)}


def _arranged(headers: dict[Path, pydicom.Dataset], as_mask: bool) -> tuple[Grid, list[int]]:
    first = next(iter(headers.values()))
    if "Rows" not in first:
        raise Unusable(
            f"is a DICOM file with no image (modality {first.get('Modality', 'unknown')}). "
            "Export contours as a label map, in NIfTI or NRRD."
        )
    if len(first.get("SegmentSequence") or ()) > 1:
        raise Unusable("is a DICOM segmentation with several segments. Export it from Slicer as a .seg.nrrd.")
    count = sum(map(frame_count, headers.values()))
    channels = first.get("SamplesPerPixel", 1) if as_mask else 1
    check_size((first.Columns, first.Rows, count), channels, max(1, first.BitsAllocated // 8))
    slices = [(header, frame) for header in headers.values() for frame in range(frame_count(header))]
    return arrange(slices, in_file_order=len(headers) == 1)


def _frames(path: Path, header: pydicom.Dataset, as_mask: bool) -> Iterator[np.ndarray]:
    """Each frame as (channels, rows, columns). A mask's values are those stored, with no rescaling."""
    syntax = header.file_meta.TransferSyntaxUID
    if not dicom_codecs.can_decode(syntax):
        raise Unusable(f"is compressed as {syntax.name}, which rfseg cannot unpack. Export it uncompressed.")
    count = 0
    frames = iter_pixels(path) if frame_count(header) > 1 else [pixel_array(path, index=0)]
    for frame in islice(frames, frame_count(header)):
        yield np.moveaxis(np.atleast_3d(frame), -1, 0) if as_mask else _intensities(frame, (header, count))
        count += 1
    if count < frame_count(header):
        raise ValueError(f"it has {count} of its {frame_count(header)} frames")


def _intensities(frame: np.ndarray, piece: Slice) -> np.ndarray:
    header = piece[0]
    if header.PhotometricInterpretation == "PALETTE COLOR":
        frame = apply_color_lut(frame, header)
    if frame.ndim == 3:
        return grey(np.moveaxis(frame, -1, 0))
    if header.PhotometricInterpretation == "MONOCHROME1":
        frame = (-1 if header.PixelRepresentation else 2**header.BitsStored - 1) - frame
    if header.get("ModalityLUTSequence"):
        return apply_modality_lut(frame, header)[None]
    slope = float(attribute(piece, "PixelValueTransformationSequence", "RescaleSlope") or 1)
    intercept = float(attribute(piece, "PixelValueTransformationSequence", "RescaleIntercept") or 0)
    scaled = rescaled(frame, slope, intercept)
    if scaled is not frame and slope.is_integer() and intercept.is_integer() and np.abs(scaled).max() < 2**15:
        scaled = scaled.astype(np.int16)
    return scaled[None]
