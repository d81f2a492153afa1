"""What DICOM headers say: which files form a series, and where their slices lie."""

import math
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pydicom
from pydicom.filereader import read_file_meta_info
from pydicom.uid import UID, DeflatedExplicitVRLittleEndian

from rfseg.data.formats.stored import LPS_TO_RAS, Grid, Unusable, placed_grid

# One slice: its file's header, and its number among that file's frames.
Slice = tuple[pydicom.Dataset, int]

_CENTIMETRES = 3  # the code for them in an ultrasound region


def read_header(path: Path) -> pydicom.Dataset:
    if read_file_meta_info(path).get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian:
        raise Unusable(
            "is deflated as a whole, so its size cannot be checked before it is unpacked. "
            "Convert it, as with `dcmconv +te`."
        )
    header = pydicom.dcmread(path, stop_before_pixels=True, defer_size=1 << 20)
    kind = UID(header.file_meta.get("MediaStorageSOPClassUID") or "").name
    if "Rows" not in header and ("Image Storage" in kind or not len(header)):
        raise ValueError("its header stops short")
    return header


def frame_count(header: pydicom.Dataset) -> int:
    return int(header.get("NumberOfFrames") or 1)


def sort_into_series(files: Sequence[Path]) -> tuple[list[list[Path]], list[Path]]:
    """The series of slices among some files, and the files that stand alone.

    Reports and other files with no image are left out. A damaged file stands alone, to be refused by name.
    """
    stacks: dict[tuple[Any, ...], dict[Path, tuple[float, ...]]] = defaultdict(dict)
    singles = []
    for path in files:
        try:
            header = read_header(path)
            if "Rows" not in header:
                continue
            if frame_count(header) == 1 and (place := _place((header, 0))):
                orientation = tuple(np.round(place[0], 2).ravel())
                key = (header.get("SeriesInstanceUID") or path, header.Rows, header.Columns, orientation)
                stacks[key][path] = tuple(place[1])
                continue
        except Exception:
            pass
        singles.append(path)
    series = [list(stack) for stack in stacks.values() if len(set(stack.values())) > 1]
    singles += [path for stack in stacks.values() if len(set(stack.values())) == 1 for path in stack]
    return series, singles


def attribute(piece: Slice, group: str, name: str) -> Any:
    """A slice's attribute from its own functional group, from the shared one, or from the header itself."""
    header, frame = piece
    for sequence, index in (
        ("PerFrameFunctionalGroupsSequence", frame),
        ("SharedFunctionalGroupsSequence", 0),
    ):
        items = header.get(sequence) or ()
        if index < len(items) and (found := items[index].get(group)) and found[0].get(name) is not None:
            return found[0].get(name)
    return header.get(name)


def arrange(slices: Sequence[Slice], in_file_order: bool) -> tuple[Grid, list[int]]:
    """The grid (columns, rows, slices) that some slices form, and their order in it."""
    header = slices[0][0]
    shape = (int(header.Columns), int(header.Rows), len(slices))
    across, down = _pixel_size(slices[0])
    gap = abs(
        float(
            attribute(slices[0], "PixelMeasuresSequence", "SpacingBetweenSlices")
            or attribute(slices[0], "PixelMeasuresSequence", "SliceThickness")
            or math.nan
        )
    )
    order = list(range(len(slices)))
    places = [place for piece in slices if (place := _place(piece))]
    positions = np.array([position for _, position in places])
    moving = len(places) == len(slices) > 1 and np.ptp(positions, axis=0).any()
    if not moving and (len(slices) > 1 or not places):
        return Grid(shape, (across, down, gap), frames=True), order
    directions = places[0][0]
    normal = np.cross(*directions)
    step = normal * (gap if gap > 0 else 1)
    if moving:
        if not all(np.allclose(other, directions, atol=0.02) for other, _ in places):
            raise Unusable(
                "has slices that are not parallel, so it is not a volume. Export one stack of them."
            )
        depths = positions @ normal
        if not (in_file_order and (np.diff(depths) < 0).all()):
            order = np.argsort(depths).tolist()
        step = _even_step(positions[order], normal)
        if any(not np.allclose(_pixel_size(piece), (across, down), 1e-3, equal_nan=True) for piece in slices):
            raise Unusable("has slices whose pixels differ in size, so it is not a volume. Export one stack.")
    if not (across > 0 and down > 0):
        return Grid(shape, frames=True), order
    affine = np.eye(4)
    affine[:3] = np.column_stack([directions[0] * across, directions[1] * down, step, positions[order[0]]])
    return placed_grid(shape, LPS_TO_RAS @ affine), order


def _place(piece: Slice) -> tuple[np.ndarray, np.ndarray] | None:
    """The directions along a row and down a column, and the first pixel's position, in LPS millimetres."""
    orientation = attribute(piece, "PlaneOrientationSequence", "ImageOrientationPatient")
    position = attribute(piece, "PlanePositionSequence", "ImagePositionPatient")
    if not orientation or not position:
        return None
    return np.array(orientation, float).reshape(2, 3), np.array(position, float).reshape(3)


def _even_step(positions: np.ndarray, normal: np.ndarray) -> np.ndarray:
    gaps = np.abs(np.diff(positions @ normal))
    if gaps.min() < 1e-4:
        raise Unusable(
            "has several slices at one position: copies, echoes or time points. Keep one set in each folder."
        )
    step = (positions[-1] - positions[0]) / len(gaps)
    error = np.abs(np.diff(positions, axis=0) - step).max()
    drift = np.abs(positions - np.linspace(positions[0], positions[-1], len(positions))).max()
    # Scanners may round positions to a tenth of a millimetre.
    if error > max(0.02 * gaps.mean(), min(0.101, 0.25 * gaps.mean())) or drift > 0.25 * gaps.mean():
        raise Unusable(
            f"has uneven gaps between its slices, from {gaps.min():.4g} to {gaps.max():.4g} mm, so it is not "
            "one regular volume. Add the missing slices, or resample it, as with dcm2niix."
        )
    return step


def _pixel_size(piece: Slice) -> tuple[float, float]:
    """Millimetres from column to column and from row to row; NaN where unknown."""
    header = piece[0]
    stated = attribute(piece, "PixelMeasuresSequence", "PixelSpacing") or header.get("ImagerPixelSpacing")
    if stated and float(stated[0]) > 0:
        return float(stated[1]), float(stated[0])
    scales = {
        (round(abs(region.PhysicalDeltaX) * 10, 9), round(abs(region.PhysicalDeltaY) * 10, 9))
        for region in header.get("SequenceOfUltrasoundRegions") or ()
        if region.get("PhysicalUnitsXDirection") == region.get("PhysicalUnitsYDirection") == _CENTIMETRES
    }
    return scales.pop() if len(scales) == 1 else (math.nan, math.nan)
