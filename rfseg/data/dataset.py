"""Opening a data set from whatever names it: a shipped description, a manifest, a description or a folder."""

from dataclasses import replace
from pathlib import Path

from rfseg.data.cases import Case, Dataset, name_cases
from rfseg.data.description import Description, load_yaml, read_description
from rfseg.data.folders import open_folder, with_shipped_description
from rfseg.data.manifest import add_spacings, read_manifest
from rfseg.data.patients import apply_split_ranges, assign_patients
from rfseg.data.problems import some
from rfseg.data.sheets import TABLE_SUFFIXES
from rfseg.errors import RfsegError, did_you_mean
from rfseg.files import expanded
from rfseg.resources import DESCRIPTIONS, description_names

__all__ = ["Case", "Dataset", "description_of", "open_dataset"]

MANIFEST = "manifest.csv"
_YAML = (".yaml", ".yml")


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
    root = None if dataset_dir is None else _folder(dataset_dir)
    source = _source(dataset, root)
    if source.is_dir():
        root, described = source, description_of(source / MANIFEST)
    else:
        described = source if source.suffix.lower() in _YAML else description_of(source)
    given = read_description(described) if described else Description()
    base = described.parent if described else Path()

    manifest = None
    if source.is_file() and source != described:
        manifest = source
    elif given.manifest and not rescan:
        manifest = base / given.manifest
        if not manifest.is_file():
            raise RfsegError(
                f"{described} names the manifest {manifest}, which is missing. Correct the path."
            )
    elif ((root or base) / MANIFEST).is_file() and not given.files and not rescan:
        manifest = (root or base) / MANIFEST
    root = root or (manifest.parent if manifest else base)
    found = _open_manifest(manifest, root) if manifest else open_folder(root, given)
    if manifest and source.is_dir():
        found = replace(found, notes=[f"The folder's {manifest.name} lists the cases.", *found.notes])

    description = _merged(given, found.description)
    if trust_image_header:
        description = description.model_copy(update={"trust_image_header": True})
    plain_name = source.parent.name if source.stem in ("manifest", "dataset") else source.stem
    cases, clashes = name_cases(found.cases)
    found = replace(found, name=description.name or plain_name, cases=cases, description=description)
    found = replace(found, problems=found.problems + clashes)
    if description.spacing_table:
        found = add_spacings(found, description.spacing_table, root)
    return _with_patients(found, patient, base)


def description_of(manifest: Path) -> Path | None:
    """The description beside a manifest that names it, or else has its name and names no other."""
    own_names = (manifest.stem, "dataset") if manifest.name == MANIFEST else (manifest.stem,)
    found = []
    for path in sorted(manifest.parent.glob("[!.]*.[yY]*[lL]")):
        if path.suffix.lower() not in _YAML or not path.is_file():
            continue
        try:
            named = load_yaml(path).get("manifest")
        except RfsegError:
            if path.stem in own_names:
                raise
            continue
        names_it = Path(str(named).replace("\\", "/")) == Path(manifest.name)
        if names_it or (not named and path.stem in own_names):
            found.append(path)
    found = [path for path in found if path.stem in own_names] or found
    if len(found) > 1:
        raise RfsegError(f"{some(found)} all describe {manifest.name}. Give one of them as the data set.")
    return found[0] if found else None


def _open_manifest(manifest: Path, root: Path) -> Dataset:
    listed = read_manifest(manifest, root)
    if beside := description_of(manifest):
        return replace(listed, description=read_description(beside))
    return with_shipped_description(listed)


def _merged(given: Description, found: Description) -> Description:
    """What the user named, over what the folder itself says."""
    update = {key: getattr(given, key) for key in given.model_fields_set}
    return found.model_copy(update=({"numbers_per_patient": 1} if given.patient else {}) | update)


def _with_patients(found: Dataset, patient: str | None, base: Path) -> Dataset:
    """The setting comes first, then a manifest's column, then the description's rule."""
    listed = all(case.patient for case in found.cases)
    # Split ranges count in the description's own numbers, whatever the setting says.
    if not listed and (patient is None or found.description.split):
        found = assign_patients(found, base)
    if found.description.split and found.cases:
        found = apply_split_ranges(found)
    if patient is not None:
        rule = found.description.model_copy(update={"patient": patient, "numbers_per_patient": 1})
        found = assign_patients(replace(found, description=rule), Path())
    return found


def _folder(path: Path) -> Path:
    if not expanded(path).exists():
        raise RfsegError(f"The folder {path} does not exist. Correct dataset_dir.")
    if not expanded(path).is_dir():
        raise RfsegError(
            f"{path} is not a folder. dataset_dir takes the folder that holds the scans; a manifest or a "
            "description goes in dataset."
        )
    return expanded(path).resolve()


def _source(dataset: str | Path | None, root: Path | None) -> Path:
    if dataset is None:
        if root is None:
            raise RfsegError("No data is named. Set 'dataset' or 'dataset_dir'.")
        return root
    path = expanded(dataset).absolute()
    if str(dataset) in description_names() and (root or not path.is_dir()):
        path = DESCRIPTIONS / f"{dataset}.yaml"
    if not path.exists():
        raise RfsegError(
            f"'{dataset}' is neither a file, a folder nor the name of a data set. "
            + (did_you_mean(path.name, description_names()) if path.name == dataset else "Correct the path.")
        )
    if path.parent == DESCRIPTIONS and root is None and not read_description(path).manifest:
        raise RfsegError(f"'{path.stem}' describes files that you supply. Give their folder as dataset_dir.")
    if path.name == "dataset.json":
        path = path.parent
    if path.is_dir():
        if root not in (None, path.resolve()):
            raise RfsegError(f"'dataset' is the folder {path}, but 'dataset_dir' is {root}. Give only one.")
        return path.resolve()
    if path.suffix.lower() not in TABLE_SUFFIXES + _YAML:
        raise RfsegError(f"{path} is no manifest or description. Give a CSV file, a YAML file or a folder.")
    return path.parent.resolve() / path.name
