"""Pairing predicted masks with their references, and reading each pair onto one grid."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from rfseg.data.alignment import align_mask, describe
from rfseg.data.names import find_scans, stem
from rfseg.data.problems import counted, some
from rfseg.data.reading import Spacing, read_mask, with_spacing
from rfseg.data.scan import Scan
from rfseg.errors import RfsegError
from rfseg.threads import ahead

logger = logging.getLogger(__name__)

_PAIRS_AHEAD = 2


@dataclass(frozen=True)
class MaskPair:
    name: str
    predicted: Path | None
    reference: Path


def pair_masks(predicted: Path, reference: Path, suffixes: Sequence[str]) -> tuple[list[MaskPair], list[str]]:
    """A pair for every reference, and the names of the predictions that have none."""
    predictions, references = _scans_in(predicted), _scans_in(reference)
    if (predictions == [predicted]) != (references == [reference]):
        raise RfsegError(
            f"Of {predicted} and {reference}, one is a mask and one a folder. Give two of a kind."
        )
    if references == [reference]:
        return [MaskPair(stem(reference), predicted, reference)], []
    if not references:
        raise RfsegError(f"{reference} holds no masks in a format that rfseg reads. Check the path.")
    # One tree may lie inside the other.
    predictions, references = (
        _outside(predictions, predicted, reference),
        _outside(references, reference, predicted),
    )
    named, wanted = _by_name(predictions, predicted, suffixes), _by_name(references, reference, suffixes)
    pairs = [MaskPair(name, named.get(name), path) for name, path in wanted.items()]
    return pairs, [name for name in named if name not in wanted]


@dataclass
class PairReader:
    """Reads pairs ahead of their use. The settings are those of `rfseg.workflows.score.score`."""

    spacing: Spacing
    segments: Mapping[str, int] | None
    fill_outlines: bool
    trust_reference_header: bool
    _segment_values: dict[str, int] = field(default_factory=dict)

    def read(
        self, pairs: Sequence[MaskPair]
    ) -> Iterator[tuple[str, np.ndarray, np.ndarray, tuple[float, ...] | None]]:
        """Each pair's name, prediction, reference and spacing.

        After a bad file the others are only checked, and one error lists all that are bad.
        """
        errors: list[str] = []
        noted: defaultdict[str, list[Path | None]] = defaultdict(list)
        for pair, futures in self._ahead(pairs):
            scans = []
            for future in futures:
                try:
                    scans.append(future.result())
                except RfsegError as error:
                    errors.append(str(error))
            if len(scans) < len(futures):
                continue
            try:
                reference, prediction = self._on_one_grid(*self._numbered_by_name(scans))
            except RfsegError as error:
                errors.append(str(error))
                continue
            for scan in reference, prediction:
                for note in scan.notes:
                    noted[note].append(scan.source)
            if not errors:
                yield pair.name, prediction.pixels, reference.pixels, reference.geometry.spacing
        if errors:
            heading = f"No scores were written, because of {counted(len(errors), 'problem')}:"
            raise RfsegError("\n- ".join([heading, *errors]))
        for note, files in noted.items():
            logger.info("%s: %s", some(files, 1), note)

    def _ahead(self, pairs: Sequence[MaskPair]) -> Iterator[tuple[MaskPair, list[Future[Scan]]]]:
        def start(pair: MaskPair) -> list[Future[Scan]]:
            true = pool.submit(read_mask, pair.reference, self.segments)
            return [true, pool.submit(self._prediction, pair.predicted, true)] if pair.predicted else [true]

        with ThreadPoolExecutor(2 * _PAIRS_AHEAD) as pool:
            yield from ahead(((pair, start(pair)) for pair in pairs), _PAIRS_AHEAD)

    def _prediction(self, path: Path, reference: Future[Scan]) -> Scan:
        try:
            return read_mask(path, self.segments)
        except RfsegError:
            if reference.exception() or len(np.unique(labels := reference.result().pixels)) <= 2:
                raise
            # Speckle looks like an image, but keeps within the reference's labels.
            return read_mask(path, self.segments, int(labels.max()))

    def _on_one_grid(self, reference: Scan, prediction: Scan | None = None) -> tuple[Scan, Scan]:
        if self.fill_outlines:
            from rfseg.data.outlines import filled

            reference = replace(reference, pixels=filled(reference.pixels))
        prediction = prediction or Scan(np.zeros_like(reference.pixels), reference.geometry)
        try:
            prediction = align_mask(prediction, reference.geometry, self.trust_reference_header)
        except RfsegError as error:
            remedy = (
                "If they match voxel for voxel, pass --trust_reference_header."
                if prediction.geometry.shape == reference.geometry.shape
                else "Check that the two belong together, and save the prediction on its reference's grid."
            )
            raise RfsegError(
                f"{prediction.source} ({describe(prediction.geometry)}) does not lie on its reference "
                f"{reference.source} ({describe(reference.geometry)}). {remedy}"
            ) from error
        return with_spacing(reference, self.spacing), prediction

    def _numbered_by_name(self, scans: list[Scan]) -> list[Scan]:
        """Slicer numbers segments afresh in each file. Each name keeps the first value that it had."""
        if self.segments:
            return scans
        numbered = []
        for scan in scans:
            known, own = self._segment_values, scan.segment_names
            for value, name in own.items():
                known.setdefault(name, max(known.values()) + 1 if value in known.values() else value)
            moved = {value: known[name] for value, name in own.items() if known[name] != value}
            if len(set(own.values())) < len(own) or (moved and not all(each.segment_names for each in scans)):
                raise RfsegError(
                    f"{scan.source} repeats a segment's name, or numbers its segments unlike other files: "
                    f"{own}. Give each name its value with --segment NAME=VALUE."
                )
            if moved:
                pixels = scan.pixels.astype(np.int32)
                for old, new in moved.items():
                    pixels[scan.pixels == old] = new
                notes = (*scan.notes, "Segments were matched by name, not by their numbers in the file.")
                scan = replace(scan, pixels=pixels, notes=notes)
            numbered.append(scan)
        return numbered


def _scans_in(path: Path) -> list[Path]:
    if not path.exists():
        raise RfsegError(f"{path} does not exist. Check the path.")
    return find_scans(path) if path.is_dir() else [path]


def _outside(paths: list[Path], root: Path, other: Path) -> list[Path]:
    """The scans under `root`, without those of `other` if that is one of its subfolders."""
    if root.resolve() not in other.resolve().parents:
        return paths
    inner = root / other.resolve().relative_to(root.resolve())
    return [path for path in paths if not path.is_relative_to(inner)]


def _by_name(paths: list[Path], root: Path, suffixes: Sequence[str]) -> dict[str, Path]:
    marked = [path for path in paths if stem(path).endswith(tuple(suffixes))]
    named: dict[str, Path] = {}
    for path in marked or paths:
        base = min((stem(path).removesuffix(suffix) for suffix in ("", *suffixes)), key=len)
        name = "/".join([*path.relative_to(root).parts[:-1], base])
        if named.setdefault(name, path) != path:
            raise RfsegError(f"{named[name]} and {path} are both the case '{name}'. Move one of them away.")
    return named
