"""Decoding a case once, and keeping its arrays on disk under a digest of all that decides them."""

import hashlib
import zlib
from dataclasses import asdict, dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rfseg.data.cases import Case
from rfseg.data.names import scan_files
from rfseg.data.pairs import read_pair
from rfseg.data.scan import Geometry, Scan
from rfseg.files import atomic_path, cache_folder, fingerprint, read_json, write_json

ARRAYS = ("image", "label")
_BLOCK = 2**18
_READERS = ("formats/*", "alignment", "decoded", "masks/*", "outlines", "pairs", "reading", "scan")


@dataclass(frozen=True)
class Reading:
    """The options of `read_pair` that a whole data set shares."""

    fill_outlines: bool = False
    trust_image_header: bool = False
    segments: dict[str, int] | None = None

    def read(self, case: Case) -> tuple[Scan, Scan]:
        return read_pair(case.images, case.labels, spacing=case.spacing, **asdict(self))


@dataclass(frozen=True, slots=True)
class DecodedCase:
    """A case that has been read. It holds no pixels and no open file, and can be pickled.

    Attributes:
        key: A digest of both arrays and their geometry: it changes with any file or option that alters them.
        pixel_hash: A digest of the image's pixels, whatever their file format.
        constant: Whether the image is one value throughout.
        label_counts: How many pixels hold each value other than 0.
        segment_names: The name of each value, where the mask's file has names.
        notes: What reading changed.
        entry: Where the cache keeps the arrays, if it does.
        single_label: The value that stands in for the file's own, where a set mixes 1 and 255.
    """

    case: Case
    geometry: Geometry
    channels: int
    key: str
    pixel_hash: str
    constant: bool
    label_counts: dict[int, int]
    segment_names: dict[int, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    reading: Reading = field(default_factory=Reading)
    entry: Path | None = None
    single_label: int | None = None

    def image(self) -> np.ndarray:
        """Pixels `(channels, *shape)` in the type that they were read in. Treat them as read-only."""
        return self._load("image")

    def label(self) -> np.ndarray:
        """The mask `(*shape)`, with the values of `Survey.labels`. Treat it as read-only."""
        mask = self._load("label")
        if self.single_label is None:
            return mask
        return (mask != 0) * np.min_scalar_type(self.single_label).type(self.single_label)

    def with_single_label(self, value: int) -> "DecodedCase":
        if set(self.label_counts) <= {value}:
            return self
        counts = {value: sum(self.label_counts.values())}
        return replace(self, key=fingerprint([self.key, value]), label_counts=counts, single_label=value)

    def _load(self, array: str) -> np.ndarray:
        if self.entry is not None and _part(self.entry, array).is_file():
            return np.load(_part(self.entry, array), mmap_mode="c")
        return self.reading.read(self.case)[ARRAYS.index(array)].pixels


def decode(case: Case, reading: Reading, keep: bool) -> DecodedCase:
    """Read a case, unless the cache holds it intact. With `keep`, the cache holds it afterwards."""
    entry = _entry(case, reading) if keep else None
    facts = _stored_facts(entry) if entry else None
    if facts is None:
        image, label = reading.read(case)
        facts = _facts(case, image, label)
        if entry:
            try:
                _store(entry, facts, image, label)
            except OSError as error:
                remedy = "Make room there, or set RFSEG_CACHE to another folder."
                raise OSError(
                    f"The cache {entry.parents[2]} cannot be written: {error.strerror}. {remedy}"
                ) from error
    grid = facts["geometry"]
    spacing = grid["spacing"] and tuple(grid["spacing"])
    return DecodedCase(
        case=case,
        geometry=Geometry(**grid | {"shape": tuple(grid["shape"]), "spacing": spacing}),
        channels=facts["channels"],
        key=fingerprint([facts["pixel_hash"], facts["label_hash"], grid]),
        pixel_hash=facts["pixel_hash"],
        constant=facts["constant"],
        label_counts=dict(facts["label_counts"]),
        segment_names=dict(facts["segment_names"]),
        notes=tuple(facts["notes"]),
        reading=reading,
        entry=entry,
    )


def _entry(case: Case, reading: Reading) -> Path:
    # Names count too: the extension chooses the reader, and the notes quote them.
    contents = [
        [[(file.name, _digest(file)) for file in scan_files(path)] for path in paths]
        for paths in (case.images, case.labels)
    ]
    name = fingerprint([_readers_digest(), contents, case.spacing, asdict(reading)])
    return cache_folder() / "decoded" / name[:2] / name


@cache
def _readers_digest() -> str:
    """A corrected reader must not be served its predecessor's arrays, even under one version number."""
    sources = [path for name in _READERS for path in sorted(Path(__file__).parent.glob(f"{name}.py"))]
    return fingerprint([_digest(path) for path in sources])


def _array_digest(array: np.ndarray, dtype: np.dtype | str) -> str:
    digest = hashlib.sha256(f"{array.shape}{dtype}".encode())
    flat = array.ravel()
    for start in range(0, flat.size, _BLOCK):
        digest.update(flat[start : start + _BLOCK].astype(dtype).data)
    return digest.hexdigest()[:32]


def _facts(case: Case, image: Scan, label: Scan) -> dict[str, Any]:
    values, counts = np.unique(label.pixels[label.pixels != 0], return_counts=True)
    notes = list(dict.fromkeys([*image.notes, *label.notes]))
    for path in (*case.images, *case.labels):
        notes = [note.replace(str(path), path.name) for note in notes]
    return {
        "geometry": asdict(image.geometry),
        "channels": len(image.pixels),
        "pixel_hash": _array_digest(image.pixels, "<f4"),
        "label_hash": _array_digest(label.pixels, label.pixels.dtype),
        "constant": all(bool(channel.min() == channel.max()) for channel in image.pixels),
        "label_counts": [[int(value), int(count)] for value, count in zip(values, counts, strict=True)],
        "segment_names": list(label.segment_names.items()),
        "notes": notes,
    }


def _store(entry: Path, facts: dict[str, Any], image: Scan, label: Scan) -> None:
    """Runs that write one entry together write the same bytes, each file whole, and the record last."""
    checksums = []
    for array, scan in zip(ARRAYS, (image, label), strict=True):
        with atomic_path(_part(entry, array)) as temporary:
            np.save(temporary, np.ascontiguousarray(scan.pixels))
            checksums.append(_checksum(temporary))
    write_json(entry.with_suffix(".json"), {"facts": facts, "seal": fingerprint([facts, checksums])})


def _stored_facts(entry: Path) -> dict[str, Any] | None:
    try:
        record = read_json(entry.with_suffix(".json"))
        checksums = [_checksum(_part(entry, array)) for array in ARRAYS]
        return record["facts"] if record["seal"] == fingerprint([record["facts"], checksums]) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _part(entry: Path, array: str) -> Path:
    return entry.with_suffix(f".{array}.npy")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _checksum(path: Path) -> int:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            checksum = zlib.crc32(block, checksum)
    return checksum
