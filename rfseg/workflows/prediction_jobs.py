"""Which scans a prediction takes, where their masks go, and what those may replace."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rfseg.data.names import find_scans, mask_name, stem
from rfseg.data.problems import counted, some
from rfseg.errors import RfsegError
from rfseg.workflows.ensemble import Ensemble

VOLUMES = "volumes.csv"
_CHANNEL_NUMBER = re.compile(r"_\d{4}$")


@dataclass(frozen=True)
class Job:
    images: tuple[Path, ...]
    case: str
    mask: Path
    probabilities: Path | None

    @property
    def outputs(self) -> list[Path]:
        return [self.mask, self.probabilities] if self.probabilities else [self.mask]


def find_inputs(source: Path, output: Path) -> list[Path]:
    if not source.exists():
        raise RfsegError(f"The input {source} does not exist. Give a scan, or a folder of scans.")
    if output.exists() and not output.is_dir():
        raise RfsegError(f"The output {output} is a file. Give a folder.")
    if output == source:
        raise RfsegError(f"Masks in {output} would replace the scans there. Choose another output folder.")
    found = [source] if source.is_file() else find_scans(source)
    # Masks of an earlier call, in a folder below the input, are not scans.
    scans = [scan for scan in found if source not in output.parents or output not in scan.parents]
    if not scans:
        raise RfsegError(f"There is no scan in {source}. Check the path; docs/formats.md lists the formats.")
    return scans


def plan_jobs(
    scans: list[Path], source: Path, output: Path, ensemble: Ensemble, probabilities: bool
) -> list[Job]:
    root = source.parent if source.is_file() or source in scans else source
    groups = defaultdict(list)
    for scan in scans:
        numbered = ensemble.channels > 1 and _CHANNEL_NUMBER.search(stem(scan))
        groups[scan.with_name(stem(scan)[:-5]) if numbered else scan].append(scan)
    names = {
        tuple(images): images[0].relative_to(root).with_name(mask_name(images[0], ensemble.source_dims))
        for images in groups.values()
    }
    counts = Counter(str(name).casefold() for name in names.values())
    stems = Counter(name.with_name(stem(name)) for name in names.values())
    jobs = []
    for images, name in names.items():
        # a.jpg and a.tif must not both become a.png.
        if counts[str(name).casefold()] > 1 and name.name != images[0].name:
            name = name.with_name(images[0].name + name.name.removeprefix(stem(name)))
        # a.png and a.nii have masks of their own, and need cases of their own too.
        case = name.with_name(stem(name)) if stems[name.with_name(stem(name))] <= 1 else name
        chances = output / "probabilities" / f"{case}.nii.gz" if probabilities else None
        jobs.append(Job(images, case.as_posix(), output / name, chances))
    return jobs


def refuse_to_replace(jobs: Sequence[Job], output: Path, masks_may_exist: bool) -> None:
    existing = [path for job in jobs for path in job.outputs if path.exists()]
    inputs = {_identity(image) for job in jobs for image in job.images if image.exists()} if existing else ()
    if own := [path for path in existing if _identity(path) in inputs]:
        raise RfsegError(f"A mask would replace the scan {own[0]}. Choose another output folder.")
    existing += [output / VOLUMES] * (output / VOLUMES).exists()
    if existing and not masks_may_exist:
        names = some([path.name for path in existing])
        raise RfsegError(
            f"{output} already holds {counted(len(existing), 'result')}: {names}. "
            "Add --skip_existing to keep them, add --overwrite to replace them, or choose another folder."
        )


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino
