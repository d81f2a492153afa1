"""Opening a data set from whatever names it: a shipped description, a manifest, a description or a folder."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rfseg.data.cases import Case, Dataset, name_cases
from rfseg.data.decathlon import open_decathlon
from rfseg.data.description import Description, load_yaml, read_description
from rfseg.data.layouts import pair_by_names
from rfseg.data.manifest import add_spacings, read_manifest
from rfseg.data.names import find_scans
from rfseg.data.patients import apply_split_ranges, assign_patients
from rfseg.data.patterns import pair_by_patterns
from rfseg.data.problems import counted, some
from rfseg.errors import RfsegError, did_you_mean
from rfseg.resources import DESCRIPTIONS, description_names

__all__ = ["Case", "Dataset", "open_dataset"]

_YAML = (".yaml", ".yml")
_TABLES = (".csv", ".tsv", ".txt")


def open_dataset(
    dataset: str | Path | None,
    dataset_dir: Path | None = None,
    *,
    patient: str | None = None,
    trust_image_header: bool = False,
    rescan: bool = False,
) -> Dataset:
    """List a data set's cases, each with its patient, without reading any pixels.

    Faults of single rows or files are returned in `problems`, so that all can be reported together.

    Args:
        dataset: A shipped description's name, a manifest, a description or a folder.
        dataset_dir: Where the files are, if not beside the manifest or description. Alone, a folder.
        patient: Replaces the description's rule and the manifest's column.
        trust_image_header: Lay each mask on its image's grid when their shapes match.
        rescan: Pair a folder's files anew, even if it has a manifest.
    """
    root = _folder(dataset_dir) if dataset_dir is not None else None
    source = _source(dataset, root)
    if source.is_dir():
        root = source
    manifest = source if source.suffix.lower() in _TABLES and source.is_file() else None
    described = _description_of(manifest) if manifest else source
    if source.is_dir():
        manifest = None if rescan or not (source / "manifest.csv").is_file() else source / "manifest.csv"
        described = _description_of(source / "manifest.csv")
    description = read_description(described) if described else None
    base = described.parent if described else Path()
    if description and description.manifest and not manifest and not rescan:
        manifest = base / description.manifest
        if not manifest.is_file():
            raise RfsegError(
                f"{described} names the manifest {manifest}, which is missing. Correct the path."
            )
    root = root or (manifest.parent if manifest else base)
    found = read_manifest(manifest, root) if manifest else _open_folder(root, description)
    description = _merged(description, found.description)
    if trust_image_header:
        description = description.model_copy(update={"trust_image_header": True})
    named = described or manifest or root
    name = description.name or (named.parent.name if named.stem in ("manifest", "dataset") else named.stem)
    cases, clashes = name_cases(found.cases)
    found = replace(found, name=name, cases=cases, description=description, problems=found.problems + clashes)
    if description.spacing_table:
        found = add_spacings(found, description.spacing_table, root)
    return _with_patients(found, patient, base)


def _with_patients(found: Dataset, patient: str | None, base: Path) -> Dataset:
    if found.description.split:
        # The ranges count in the description's own numbers, whatever rule then names the patients.
        found = apply_split_ranges(assign_patients(found, base))
        if patient is None:
            return found
    if patient is not None:
        rule = {"patient": patient, "numbers_per_patient": 1}
        found, base = replace(found, description=found.description.model_copy(update=rule)), Path()
    return assign_patients(found, base)


def _folder(path: Path) -> Path:
    folder = Path(os.path.expanduser(path)).resolve()  # noqa: PTH111 (Path raises on a name like ~scans)
    if not folder.is_dir():
        raise RfsegError(f"dataset_dir {path} is not a folder. Give the folder that holds the scans.")
    return folder


def _source(dataset: str | Path | None, root: Path | None) -> Path:
    if dataset is None:
        if root is None:
            raise RfsegError("No data is named. Set 'dataset' or 'dataset_dir'.")
        return root
    path = Path(os.path.expanduser(dataset)).absolute()  # noqa: PTH111
    if str(dataset) in description_names() and (root or not path.is_dir()):
        path = DESCRIPTIONS / f"{dataset}.yaml"
    if path.parent == DESCRIPTIONS and path.is_file() and root is None:
        raise RfsegError(
            f"'{path.stem}' describes files that you supply. Give their folder with --dataset_dir."
        )
    if not path.exists():
        raise RfsegError(
            f"'{dataset}' is neither a file, a folder nor the name of a data set. "
            + did_you_mean(path.stem, description_names())
        )
    if path.is_dir():
        if root not in (None, path.resolve()):
            raise RfsegError(f"'dataset' is the folder {path}, but 'dataset_dir' is {root}. Give only one.")
        return path.resolve()
    if path.name == "dataset.json":
        return path.parent.resolve()
    if path.suffix.lower() not in _TABLES + _YAML:
        raise RfsegError(
            f"{path} is no manifest or description. Give a 'CSV UTF-8' file, a YAML file or a folder."
        )
    return path.parent.resolve() / path.name


def _description_of(manifest: Path) -> Path | None:
    """The description beside a manifest that names it, or else has its name and names no other."""
    own_names = (manifest.stem, "dataset") if manifest.stem == "manifest" else (manifest.stem,)
    found = []
    for path in sorted(manifest.parent.glob("[!.]*.[yY]*[lL]")):
        if path.suffix.lower() not in _YAML or not path.is_file():
            continue
        try:
            content = load_yaml(path)
        except RfsegError:
            if path.stem in own_names:
                raise
            continue
        named = content.get("manifest")
        if Path(str(named).replace("\\", "/")) == Path(manifest.name) or (
            not named and path.stem in own_names
        ):
            found.append(path)
    found = [path for path in found if path.stem in own_names] or found
    if len(found) > 1:
        raise RfsegError(
            f"{some(found)} all describe {manifest.name}. Give the one that you mean as the data set."
        )
    return found[0] if found else None


def _merged(given: Description | None, found: Description) -> Description:
    """What the user wrote, over what the folder itself says."""
    if given is None:
        return found
    update = {key: getattr(given, key) for key in given.model_fields_set}
    return found.model_copy(update=({"numbers_per_patient": 1} if given.patient else {}) | update)


def _open_folder(root: Path, description: Description | None) -> Dataset:
    scans = find_scans(root)
    if description and description.files:
        found = pair_by_patterns(description, _unskipped(description, root, scans))
        expected = f"Its files should be named like {some([rule.image[0] for rule in description.files])}"
        expected += f" and {description.files[0].label[0]}"
    else:
        scans = _unskipped(description, root, scans) if description else scans
        found = _recognise(root, scans, shipped=not (description and description.name in description_names()))
        expected = (
            "Use folders such as images/ and masks/ with matching names, or a suffix as in 1.png and "
            "1_mask.png, or list the pairs in a manifest"
        )
    unpaired = [path.relative_to(root) for path in found.unpaired]
    if not found.cases and not found.problems:
        held = f"{counted(len(unpaired), 'scan')} ({some(unpaired, 3)})" if unpaired else "no scans"
        raise RfsegError(f"Found no image with a mask in {root}, which holds {held}. {expected}.")
    notes = [f"Left out, with no partner: {counted(len(unpaired), 'file')} ({some(unpaired)})."] * bool(
        unpaired
    )
    return replace(found, notes=found.notes + notes)


def _recognise(root: Path, scans: list[Path], shipped: bool) -> Dataset:
    for name in description_names() if shipped else ():
        description = read_description(DESCRIPTIONS / f"{name}.yaml")
        # A paper's own split is used only when it is asked for by name.
        if description.files and not description.split:
            found = pair_by_patterns(description, _unskipped(description, root, scans))
            if 2 * len(found.cases) > len(found.unpaired):
                return replace(found, notes=[f"The files match the description '{name}', which is used."])
    if (root / "dataset.json").is_file():
        return open_decathlon(root / "dataset.json", scans)
    return pair_by_names(root, scans)


def _unskipped(description: Description, root: Path, scans: Sequence[Path]) -> list[Path]:
    skipped, depth = {name.strip("/") for name in description.skip}, len(root.parts)
    return [path for path in scans if skipped.isdisjoint(path.parts[depth:-1])]
