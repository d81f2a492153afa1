"""NIfTI-1 and 2, Analyze and MGH, through nibabel."""

import gzip
import io
import math
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from nibabel.freesurfer.mghformat import MGHHeader
from numpy.lib.recfunctions import structured_to_unstructured

from rfseg.data.formats.stored import (
    DEFLATE_RATIO,
    Grid,
    Stored,
    check_complete,
    check_size,
    data_file,
    placed_grid,
    rescaled,
)
from rfseg.data.names import extension, stem

# All that a mask takes from its image's header. The free-text fields can name the patient.
_GEOMETRY_FIELDS = (
    *("qform_code", "quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
    *("sform_code", "srow_x", "srow_y", "srow_z"),
)
_SPACE_UNIT_BITS = 0b111
_MILLIMETRES_BY_UNIT_CODE = {1: 1e3, 3: 1e-3}
_CHUNK_BYTES = 1 << 22


def read(path: Path, as_mask: bool) -> Stored:
    header = _header(path)
    grid = _grid(header)
    channels = math.prod(int(side) for side in header.get_data_shape()[3:])
    dtype = header.get_data_dtype()
    size = check_size(grid.shape, channels, dtype.itemsize)
    values = _bytes(path, header, size).view(dtype)
    notes = _form_notes(header)
    if dtype.names:
        colours = structured_to_unstructured(values.reshape(grid.shape, order="F"))
        return Stored(np.moveaxis(colours, -1, 0), grid, colour=True, notes=notes)
    slope, intercept = header.get_slope_inter()
    values = rescaled(values, slope or 1, intercept or 0)
    return Stored(np.moveaxis(values.reshape((*grid.shape, channels), order="F"), -1, 0), grid, notes=notes)


def read_grid(path: Path) -> Grid:
    return _grid(_header(path))


def geometry_header(source: Path) -> Any:
    """A blank header with both of a NIfTI file's transforms, or None for Analyze and MGH.

    Readers differ in which they prefer. With both copied, each puts the mask where it puts the scan.
    """
    original = _header(source)
    if not isinstance(original, nib.Nifti1Header):
        return None
    header = nib.Nifti2Header() if isinstance(original, nib.Nifti2Header) else nib.Nifti1Header()
    for name in _GEOMETRY_FIELDS:
        header[name] = original[name]
    header.set_data_shape(original.get_data_shape()[:3])
    header["pixdim"][:4] = original["pixdim"][:4]
    header["xyzt_units"] = original["xyzt_units"] & _SPACE_UNIT_BITS
    return header


def new_header(grid: Grid) -> Any:
    header = nib.Nifti1Header()
    header.set_data_shape(grid.shape)
    if grid.affine is not None:
        header.set_qform(grid.affine, code="scanner")
        header.set_sform(grid.affine, code="scanner")
    elif grid.spacing:
        header.set_zooms(np.nan_to_num(grid.spacing, nan=1.0))
    if grid.spacing:
        header.set_xyzt_units("mm")
    return header


def write(pixels: np.ndarray, path: Path, header: Any) -> None:
    """Write pixels in the file's axis order, with any channels on a fourth axis."""
    pixdim = header["pixdim"].copy()
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    image = kind(pixels, None, header, dtype=pixels.dtype)
    image.header["pixdim"] = pixdim  # nibabel resets the slice thickness of a 2D image
    with path.open("wb") as file:
        if extension(path) == ".nii":
            image.to_stream(file)
        else:
            with gzip.GzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0) as stream:
                image.to_stream(stream)


def _is_gzipped(path: Path) -> bool:
    """By content, since browsers unpack downloads and keep their names."""
    with path.open("rb") as file:
        return file.read(2) == b"\x1f\x8b"


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if _is_gzipped(path) else path.open("rb")


def _header(path: Path) -> Any:
    """The fixed part of the header. Extensions, which may claim any size, are never read."""
    with _open(path) as file:
        block = file.read(nib.Nifti2Header.sizeof_hdr)
    if extension(path).startswith(".mg"):
        return MGHHeader(block[: MGHHeader._hdrdtype.itemsize])
    for kind in (nib.Nifti1Header, nib.Nifti2Header, nib.Spm2AnalyzeHeader):
        if kind.may_contain_header(block):
            return kind(block[: kind.sizeof_hdr], check=False)
    raise ValueError("no NIfTI header")


def _bytes(path: Path, header: Any, size: int) -> np.ndarray:
    """The stored pixels, read in chunks: nibabel would first fill all the memory that the header claims."""
    data = data_file(path, f"{stem(path)}.img" if extension(path).startswith(".hdr") else None)
    offset = header.get_data_offset()
    if extension(path).startswith(".nii"):
        offset = offset or getattr(header, "single_vox_offset", 0)
    if offset > 1 << 28:
        raise ValueError(f"its pixels are said to start at byte {offset:,}")
    check_complete(size, data.stat().st_size * (DEFLATE_RATIO if _is_gzipped(data) else 1))
    stored = np.empty(size, np.uint8)
    with _open(data) as file:
        file.seek(offset)
        try:
            count = sum(
                file.readinto(stored[at : at + _CHUNK_BYTES].data) for at in range(0, size, _CHUNK_BYTES)
            )
            file.read(_CHUNK_BYTES)  # gzip verifies its checksum on reaching the end
        except EOFError:
            count = 0
    check_complete(size, count)
    return stored


def _grid(header: Any) -> Grid:
    """The sform if it is set, else the qform, else the voxel size alone."""
    shape = tuple(int(side) for side in header.get_data_shape()[:3])
    if isinstance(header, MGHHeader):
        return placed_grid(shape, header.get_affine())
    scale = 1.0
    if isinstance(header, nib.Nifti1Header):
        scale = _MILLIMETRES_BY_UNIT_CODE.get(int(header["xyzt_units"]) & _SPACE_UNIT_BITS, 1.0)
        for affine in _forms(header):
            grid = placed_grid(shape, np.diag([scale, scale, scale, 1]) @ affine)
            if grid.affine is not None:
                return grid
    return Grid(shape, tuple(abs(float(size)) * scale or math.nan for size in header.get_zooms()[:3]))


def _forms(header: Any) -> list[np.ndarray]:
    forms = [header.get_sform()] if header["sform_code"] > 0 else []
    if header["qform_code"] > 0:
        tidy = header.copy()  # as the standard says, a handedness of 0 means 1
        tidy["pixdim"][:4] = [-1 if header["pixdim"][0] < 0 else 1, *np.abs(header["pixdim"][1:4])]
        forms.append(tidy.get_qform())
    return forms


def _form_notes(header: Any) -> tuple[str, ...]:
    forms = _forms(header) if isinstance(header, nib.Nifti1Header) else []
    if len(forms) == 2 and forms[0][:3, :3].any() and not np.allclose(forms[0], forms[1], atol=0.05):
        return ("The header's qform and sform disagree; the sform was used.",)
    return ()
