"""Which files are scans, and what they and their masks are called."""

import os
import re
from itertools import islice
from pathlib import Path

from rfseg.errors import RfsegError

# The module of `rfseg.data.formats` that reads each extension. The first match counts.
_FAMILIES = {
    **dict.fromkeys((".nii.gz", ".nii", ".hdr.gz", ".hdr", ".mgz", ".mgh.gz", ".mgh"), "nifti"),
    **dict.fromkeys((".seg.nrrd", ".nrrd", ".seg.nhdr", ".nhdr"), "nrrd"),
    **dict.fromkeys((".mha", ".mhd"), "metaimage"),
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp"), "picture"),
    **dict.fromkeys((".ome.tif", ".ome.tiff", ".tif", ".tiff"), "tiff"),
    **dict.fromkeys((".dcm", ".dicom", ".ima"), "dicom"),
}
VOLUME_FAMILIES = ("nifti", "nrrd", "metaimage")
_KEPT_FOR_MASKS = (".nii.gz", ".nii", ".seg.nrrd", ".nrrd", ".mha", ".png")
_JUNK_PREFIXES = (".", "~$", "__MACOSX", "@eaDir", "$RECYCLE.BIN")


def extension(path: str | Path) -> str:
    """The scan format's extension in lower case, such as `.nii.gz`; empty if the name has none."""
    name = Path(path).name.lower()
    return next((known for known in _FAMILIES if name.endswith(known)), "")


def stem(path: str | Path) -> str:
    """The name without its format's extension. Other dots stay."""
    name = Path(path).name
    if name in ("", ".."):
        name = Path(path).resolve().name
    return name[: len(name) - len(extension(name))]


def family(path: Path) -> str | None:
    """The kind of reader that a file needs, or None if it is no scan. DICOM needs no extension."""
    if known := extension(path):
        return _FAMILIES[known]
    try:
        if not path.is_file():
            return None
        with path.open("rb") as file:
            return "dicom" if file.read(132)[128:] == b"DICM" else None
    except OSError:
        return None


def find_scans(folder: Path) -> list[Path]:
    """Every scan in and under a folder, sorted. The folder of a DICOM series is one scan."""
    found: list[Path] = []
    pending: list[tuple[Path, tuple[Path, ...]]] = [(folder, ())]
    while pending:
        current, parents = pending.pop()
        real = current.resolve()
        if real in parents:  # a link back up the tree
            continue
        dicom: list[Path] = []
        for entry in _visible(current):
            path = current / entry.name
            if entry.is_dir():
                pending.append((path, (*parents, real)))
            elif kind := family(path):
                (dicom if kind == "dicom" else found).append(path)
        found += _dicom_scans(current, dicom)
    return sorted(found, key=lambda path: path.parts)


def dicom_files(folder: Path) -> list[Path]:
    """The DICOM files directly in a folder."""
    paths = sorted(folder / entry.name for entry in _visible(folder) if entry.is_file())
    return [path for path in paths if family(path) == "dicom"]


def scan_files(path: Path) -> list[Path]:
    """Every file that holds the scan's bytes: a series' slices, or a header and then its data."""
    if path.is_dir():
        return dicom_files(path)
    ending = extension(path)
    if ending.startswith(".hdr"):
        halves = (path.with_name(stem(path) + end) for end in (".img", ".img.gz", ".IMG", ".IMG.GZ"))
        return [path, *islice((half for half in halves if half.is_file()), 1)]
    if _FAMILIES.get(ending) in ("nrrd", "metaimage") and path.is_file():
        fields, _ = text_header(path)
        name = fields.get("elementdatafile") or fields.get("datafile")
        if name and name.upper() != "LOCAL" and os.path.isfile(path.parent / name):  # noqa: PTH113
            return [path, path.parent / name]
    return [path]


def text_header(path: Path) -> tuple[dict[str, str], int]:
    """A NRRD or MetaImage header's fields, with keys in lower case and without spaces, and its length.

    SimpleITK does not tell where the data lie, or which fields were left out.
    """
    fields = {}
    with path.open("rb") as file:
        for line in islice(iter(lambda: file.readline(65536), b""), 20000):
            if not line.strip() and "dimension" in fields:
                break
            if match := re.match(r"([\w ]+)[:=](.*)", os.fsdecode(line)):
                fields[match[1].replace(" ", "").lower()] = match[2].strip()
            if "elementdatafile" in fields:
                break
        return fields, file.tell()


def mask_name(image_path: Path, spatial_dims: int) -> str:
    """The file name of an image's mask: its own for NIfTI, NRRD, MHA and PNG, else NIfTI's or PNG's."""
    ending = extension(image_path)
    if ending in _KEPT_FOR_MASKS:
        return image_path.name
    needs_header = spatial_dims == 3 or _FAMILIES.get(ending) in VOLUME_FAMILIES
    return stem(image_path) + (".nii.gz" if needs_header else ".png")


def _visible(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return [entry for entry in entries if not entry.name.startswith(_JUNK_PREFIXES)]
    except OSError as error:
        raise RfsegError(
            f"{folder} cannot be listed: {error.strerror}. Check the path and its permissions."
        ) from error


def _dicom_scans(folder: Path, files: list[Path]) -> list[Path]:
    if not files:
        return []
    from rfseg.data.formats.dicom_headers import sort_into_series

    series, singles = sort_into_series(files)
    return [folder, *singles] if series else singles
