"""From a study file to its runs, each with its folder and its settings. Nothing here reads the data."""

import itertools
import json
import math
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import yaml

from rfseg.bundle_file import bundle_text
from rfseg.data.patients import names_a_table
from rfseg.data.synthetic import SYNTHETIC_SETS
from rfseg.errors import RfsegError, did_you_mean
from rfseg.files import expanded, fingerprint
from rfseg.resources import bundle_names, description_names, find_bundle
from rfseg.run_folder import RunFolder
from rfseg.settings import Settings, read_settings, unknown_setting
from rfseg.workflows.study.file import MOST_RUNS, DatasetEntry, Slurm, StudyFile, read_study_file

_VARIABLE = re.compile(r"\$\{(\w+)\}|^\$([A-Za-z_]\w*)")
_KEYS_OF_ANY_BUNDLE = frozenset(json.loads(bundle_text({})))
_SET_ELSEWHERE = {
    "dataset": "List it under 'datasets'.",
    "dataset_dir": "Give it in its item of 'datasets'.",
    "seed": "List it under 'seeds'.",
    "fold": "List it under 'folds'.",
    "output_dir": "Give the study's folder at the top level of the file, or with -o.",
    "overwrite": "Use the option --overwrite.",
}


@dataclass(frozen=True)
class Run:
    """One call of `train`.

    Attributes:
        name: Its folder below the study's: the data set, a slash, then the bundle and the rest.
        siblings: Equal for runs that differ in their bundle and seed alone, and so must share a split.
    """

    name: str
    bundle: str
    settings: dict[str, Any]
    siblings: tuple[str, ...] = ()

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.settings["output_dir"])

    def to_json(self) -> str:
        return json.dumps({"name": self.name, "bundle": self.bundle, "settings": self.settings})


@dataclass(frozen=True)
class Study:
    """`runs` are those that were asked for; `names` are all that the file plans."""

    file: Path
    folder: Path
    runs: list[Run]
    names: list[str]
    slurm: Slurm


def load_study(file: str | Path, output_dir: str | Path | None = None, only: Sequence[str] = ()) -> Study:
    path = Path(file).expanduser().resolve()
    content = read_study_file(path)
    try:
        folder = _folder(path, content.output_dir) if output_dir is None else Path(output_dir).expanduser()
        folder = folder.resolve()
        runs = list(_runs(content, path.parent, folder))
        names = Counter(run.name.casefold() for run in runs)
        if twice := next((run.name for run in runs if names[run.name.casefold()] > 1), None):
            raise RfsegError(
                f"Two runs would share the folder {twice}. List each once, or give one a 'name'."
            )
    except RfsegError as error:
        raise RfsegError(f"{path}: {error}") from None
    return Study(path, folder, _selected(runs, only), [run.name for run in runs], content.slurm)


def unset_variables(*texts: Any) -> list[str]:
    """The names of the variables that are still in paths, since the environment lacks them."""
    return sorted({braced or bare for text in texts for braced, bare in _VARIABLE.findall(str(text))})


def bundle_content(bundle: str) -> dict[str, Any]:
    """A bundle's raw keys, read without MONAI, whose import takes seconds."""
    path = find_bundle(bundle)
    try:
        return dict((json.loads if path.suffix.lower() == ".json" else yaml.safe_load)(path.read_bytes()))
    except (OSError, ValueError, TypeError, yaml.YAMLError) as error:
        raise RfsegError(f"Cannot read the config {path}: {error}") from None


def _folder(file: Path, output_dir: str | None) -> Path:
    folder = _path(output_dir or f"runs/{file.stem}", file.parent)
    if unset := unset_variables(folder):
        raise RfsegError(f"output_dir needs the environment variable {unset[0]}. Set it, or use -o.")
    return Path(folder)


def _runs(content: StudyFile, base: Path, folder: Path) -> Iterator[Run]:
    datasets = [_dataset(entry, base) for entry in content.datasets]
    folds: Any = range(content.folds) if isinstance(content.folds, int) else content.folds or [None]
    bundles = [(entry, text) for entry in content.bundles for text in entry.bundle]
    size = len(datasets) * len(bundles) * len(folds) * len(content.seeds)
    size *= math.prod(map(len, content.vary.values()))
    if size > MOST_RUNS:
        raise RfsegError(f"The grid has {size:,} runs, over the limit of {MOST_RUNS:,}. Split the study.")
    shared = dict(content.settings)
    if isinstance(content.folds, int) and shared.setdefault("folds", content.folds) != content.folds:
        raise RfsegError("'folds' has one value at the top level and another under 'settings'. Keep one.")
    variants = [
        dict(zip(content.vary, row, strict=True)) for row in itertools.product(*content.vary.values())
    ]
    known = [name for name, _, _ in datasets]
    for name in (name for entry in content.bundles for name in entry.datasets or () if name not in known):
        raise RfsegError(
            f"A bundle names the data set '{name}', which is not listed. {did_you_mean(name, known)}"
        )

    for (data_name, source, data_settings), (entry, text) in itertools.product(datasets, bundles):
        if entry.datasets and data_name not in entry.datasets:
            continue
        bundle = _bundle(text, base)
        own = bundle_content(bundle)
        # A bundle's file may name data of its own, as a recommended one does; the study's takes its place.
        cleared = {key: None for key in _SET_ELSEWHERE if own.get(key)}
        for variant in variants:
            given = _checked({**shared, **data_settings, **(entry.model_extra or {}), **variant}, own, base)
            for fold, seed in itertools.product(folds, content.seeds):
                words = [f"{key}_{_word(value)}" for key, value in variant.items()]
                words += [] if fold is None else [f"fold{fold}"]
                name = f"{data_name}/{_safe('-'.join([entry.name or Path(bundle).stem, *words]))}-seed{seed}"
                place = {"seed": seed, "output_dir": str(folder / name)} | (
                    {} if fold is None else {"fold": fold}
                )
                yield Run(name, bundle, {**cleared, **source, **given, **place}, (data_name, *words))


def _dataset(entry: DatasetEntry, base: Path) -> tuple[str, dict[str, str], dict[str, Any]]:
    """A data set's name in the study, where it is, and its other settings."""
    written = entry.dataset or entry.dataset_dir
    if not written:
        raise RfsegError("An item of 'datasets' names no data. Give it 'dataset' or 'dataset_dir'.")
    source = {"dataset_dir": _path(entry.dataset_dir, base)} if entry.dataset_dir else {}
    if entry.dataset:
        names = [*SYNTHETIC_SETS, *description_names()]
        path = _path(entry.dataset, base)
        beside = entry.dataset not in SYNTHETIC_SETS and not source and Path(path).is_dir()
        source["dataset"] = entry.dataset if entry.dataset in names and not beside else path
        if entry.dataset.isidentifier() and entry.dataset not in names and not Path(path).exists():
            raise RfsegError(
                f"No data set or folder is called '{entry.dataset}'. {did_you_mean(entry.dataset, names)}"
            )
    # Named as it is written, so that the folders stay the same wherever a variable points.
    last = Path(written.replace("\\", "/"))
    name = entry.name or (last.stem in ("manifest", "dataset") and last.parent.name) or last.stem
    if _safe(name).casefold() in ("report", "slurm"):
        raise RfsegError(f"The study keeps its own files in '{name}'. Give that data set another 'name'.")
    return _safe(name), source, entry.model_extra or {}


def _bundle(text: str, base: Path) -> str:
    """A file beside the study, or else a shipped bundle. The working folder never counts."""
    path = Path(_path(text, base))
    if path.is_file():
        return str(path)
    name = text.removeprefix("bundles/").removesuffix(".json")
    if name not in bundle_names():
        raise RfsegError(
            f"'{text}' is neither a bundle's name nor a file in {base}. "
            + did_you_mean(path.stem, bundle_names())
        )
    return name


def _checked(given: dict[str, Any], bundle: Mapping[str, Any], base: Path) -> dict[str, Any]:
    parts = _KEYS_OF_ANY_BUNDLE.union(bundle)
    for key in given:
        if key in _SET_ELSEWHERE:
            raise RfsegError(f"The study sets '{key}' for each run. {_SET_ELSEWHERE[key]}")
        if key not in Settings.model_fields and re.split("#|::", key)[0] not in parts:
            raise RfsegError(unknown_setting(key, *parts.difference(Settings.model_fields)))
    if isinstance(patient := given.get("patient"), str):
        patient = _VARIABLE.sub(lambda found: os.environ.get(found[1] or found[2]) or found[0], patient)
        given["patient"] = _path(given["patient"], base) if names_a_table(patient) else patient
    settings = read_settings({key: value for key, value in given.items() if key in Settings.model_fields})
    if settings.device not in ("auto", "cpu", "cuda"):
        raise RfsegError(
            f"device cannot be '{settings.device}': use auto, cpu or cuda. A study hands out the GPUs; "
            "CUDA_VISIBLE_DEVICES limits its choice."
        )
    return given


def _path(text: str, base: Path) -> str:
    """An absolute path. One that needs a variable that is not set is left as it is."""

    def value(found: re.Match[str]) -> str:
        held = os.environ[found[1] or found[2]]
        # A variable was set in a shell, so a relative one starts from the working folder.
        return held if found.start() else str(Path(held).expanduser().absolute())

    if not all(map(os.environ.get, unset_variables(text))):
        return text
    return str((base / expanded(_VARIABLE.sub(value, text.replace("\\", "/")))).resolve())


def _word(value: Any) -> str:
    if isinstance(value, dict):
        return f"{str(value.get('_target_', '')).rpartition('.')[2]}_{fingerprint(value)[:6]}"
    text = "x".join(map(_word, value)) if isinstance(value, list) else str(value)
    return text if len(text) <= 40 else fingerprint(value)[:6]


def _safe(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip("._-") or "data"


def _selected(runs: list[Run], only: Sequence[str]) -> list[Run]:
    def names(run: Run) -> tuple[str, ...]:
        return run.name, *run.name.split("/"), Path(run.bundle).stem

    chosen: set[str] = set()
    for pattern in only:
        matches = {run.name for run in runs if any(fnmatchcase(name, pattern) for name in names(run))}
        if not matches:
            known = {name for run in runs for name in names(run)[1::2]}
            raise RfsegError(f"--only {pattern} matches no run. {did_you_mean(pattern, known)}")
        chosen |= matches
    return [run for run in runs if not only or run.name in chosen]
