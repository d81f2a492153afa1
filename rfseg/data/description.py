"""What belongs to a whole data set: its labels, its files, its patients. Read from YAML, never evaluated."""

import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from rfseg.errors import RfsegError, did_you_mean
from rfseg.settings import SliceAxis, as_list

MAX_BYTES = 2**20


def _as_word(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    return int(value) if value.isdecimal() else value.strip().lower() or None


def _as_path(value: Any) -> Any:
    return value.replace("\\", "/") if isinstance(value, str) else value


PathText = Annotated[str, BeforeValidator(_as_path)]
PathList = Annotated[list[PathText], BeforeValidator(as_list)]
Modality = Literal["mri", "ct", "ultrasound", "other"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            return content
        unknown = [key for key in content if key not in cls.model_fields]
        if unknown:
            raise ValueError(
                " ".join(f"unknown key '{key}'. {did_you_mean(key, cls.model_fields)}" for key in unknown)
            )
        return {key: value for key, value in content.items() if value not in (None, "")}


class FileRule(_Strict):
    """How the paths of a case's files end. `{name}` is text, `{name:d}` digits, and `*` anything.

    Files belong together when their placeholders agree. Several images are channels; several labels are
    joined into one mask.
    """

    image: PathList = Field(min_length=1)
    label: PathList = Field(min_length=1)


class SpacingTable(_Strict):
    """A CSV, in the data folder or just above it, that gives each image's pixel size in millimetres."""

    file: PathText
    name_column: str
    spacing_column: str


class Description(_Strict):
    """A data set's description. `docs/data.md` explains each key."""

    name: str = ""
    about: str = ""
    source: str = ""
    licence: str = ""
    synthetic: bool = False

    manifest: PathText | None = None
    """A CSV, relative to the description."""
    files: Annotated[list[FileRule], BeforeValidator(as_list)] = []
    skip: PathList = []
    """Names of folders that hold nothing to train on."""
    spacing_table: SpacingTable | None = None

    labels: dict[int, str] = {}
    """Names, by value in the files. When empty, the masks say which values there are."""
    background: Annotated[list[str], BeforeValidator(as_list)] = []
    """Slicer segments or `#rrggbb` colours to read as 0. Names under the value 0 in `labels` go here too."""
    pairs: list[tuple[int, int]] = []
    """Left and right values, which a flip must swap."""
    unscored: Annotated[list[int], BeforeValidator(as_list)] = []
    modality: Annotated[Modality | None, BeforeValidator(_as_word)] = None
    slice_axis: Annotated[SliceAxis | None, BeforeValidator(_as_word)] = None
    fill_outlines: bool = False
    trust_image_header: bool = False

    patient: str | None = None
    """`file`, `folder`, a CSV of names and patients, or a regular expression whose group is the patient."""
    numbers_per_patient: int = Field(default=1, ge=1)
    """With 2, the numbers 1 and 2 that `patient` finds are one person, 3 and 4 the next, and so on."""
    ask_patient: str = ""
    """Why the files cannot tell who is who. The set is then refused until `patient` is given."""
    split: dict[Literal["train", "val", "test"], tuple[int, int]] = {}
    """The first and last patient number of each split. Other patients are left out."""

    @model_validator(mode="before")
    @classmethod
    def _move_background(cls, content: Any) -> Any:
        if not isinstance(content, dict) or not isinstance(content.get("labels"), dict):
            return content
        labels = {_as_word(value): name for value, name in content["labels"].items()}
        if len(labels) < len(content["labels"]):
            raise ValueError("'labels' has a value twice. Give each once.")
        names = labels.pop(0, None) or []
        background = [*as_list(content.get("background") or []), *as_list(names)]
        return content | {"labels": labels, "background": background}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.manifest and self.files:
            raise ValueError("it has both 'manifest' and 'files'. Keep one of them.")
        if any(value <= 0 for value in self.labels):
            raise ValueError("'labels' must have values above 0, which is the background.")
        paired = [value for pair in self.pairs for value in pair]
        for key, values in {"pairs": paired, "labels": self.labels.values()}.items():
            if repeated := [value for value, count in Counter(values).items() if count > 1]:
                raise ValueError(f"'{key}' has {repeated[0]!r} twice. Give each once.")
        unlisted = sorted({*paired, *self.unscored} - set(self.labels))
        if self.labels and unlisted:
            raise ValueError(f"'pairs' or 'unscored' has {unlisted}, which 'labels' lacks. List them there.")
        ranges = sorted(self.split.values())
        if any(before[1] >= after[0] for before, after in pairwise(ranges)):
            raise ValueError("the ranges in 'split' overlap. Put each patient number in one split.")
        return self


class _TextLoader(yaml.SafeLoader):
    """A safe loader that leaves words and numbers as typed: YAML would read `010` as 8 and `no` as False."""

    yaml_implicit_resolvers = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping: dict[str, Any] = {}
        for key_node, value_node in node.value:
            key = str(self.construct_scalar(key_node)).strip().lower()
            if key in mapping:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key}' is given twice", problem_mark=key_node.start_mark
                )
            mapping[key] = self.construct_object(value_node, deep=True)
        return mapping


_TextLoader.add_implicit_resolver("tag:yaml.org,2002:null", re.compile(r"^(~|null|Null|NULL|)$"), None)


def load_yaml(path: Path) -> dict[str, Any]:
    """The keys of a YAML file, with every value as text."""
    if path.stat().st_size > MAX_BYTES:
        raise RfsegError(f"{path} is over 1 MB, too large for a description. List the cases in a manifest.")
    try:
        content = yaml.load(path.read_bytes(), _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        cause = " ".join(str(error).replace('in "<byte string>", ', "at ").split())
        raise RfsegError(
            f"{path} is not valid YAML: {cause}. Save it as UTF-8, indent with spaces, and put patterns and "
            "Windows paths in 'single quotes'."
        ) from None
    if not isinstance(content, dict):
        raise RfsegError(
            f"{path} is not a description. Write one 'key: value' a line, such as 'name: liver'."
        )
    return content


def read_description(path: Path) -> Description:
    try:
        return Description.model_validate(load_yaml(path))
    except ValidationError as error:
        faults = [
            ": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])
            for fault in error.errors(include_input=False)[:10]
        ]
        raise RfsegError(f"{path} needs correcting: {'; '.join(faults)}") from None
