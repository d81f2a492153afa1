"""The study file: its keys, their types and their limits."""

import re
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    ValidationError,
    field_validator,
    model_validator,
)

from rfseg.errors import RfsegError, did_you_mean
from rfseg.settings import Count, Seed, as_list

MOST_BYTES = 2**20
MOST_RUNS = 10_000
_TIME = re.compile(r"(?:(\d+)-)?(\d+):([0-5]\d):([0-5]\d)")
_OWN_OPTIONS = {
    *("array", "job-name", "output", "error", "open-mode", "signal", "requeue", "no-requeue", "wrap", "wait"),
    *("nodes", "ntasks", "ntasks-per-node", "gres", "gpus", "gpus-per-node", "cpus-per-task", "dependency"),
}


def _as_entries(key: str) -> BeforeValidator:
    """A bare name is short for `{key: name}`."""
    return BeforeValidator(
        lambda entries: [entry if isinstance(entry, dict) else {key: entry} for entry in as_list(entries)]
    )


Names = Annotated[list[str], BeforeValidator(as_list), Field(min_length=1)]
Options = dict[str, bool | str]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, content: Any) -> Any:
        if not isinstance(content, dict):
            raise ValueError("it needs lines of the form 'key: value'.")
        for key in content if cls.model_config["extra"] == "forbid" else ():
            if key not in cls.model_fields:
                raise ValueError(f"there is no key '{key}'. {did_you_mean(str(key), cls.model_fields)}")
        return {
            key: value for key, value in content.items() if value is not None or key not in cls.model_fields
        }


class _Entry(_Section):
    """One item of a list. Its further keys are settings for its runs."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue] = Field(init=False)

    name: str | None = None


class BundleEntry(_Entry):
    bundle: Names
    datasets: Names | None = None


class DatasetEntry(_Entry):
    dataset: str | None = None
    dataset_dir: str | None = None


class Slurm(_Section):
    """What each run asks of the cluster. None leaves the choice to the cluster."""

    account: str | None = None
    partition: str | None = None
    time: str | None = None
    memory: str | None = None
    cpus: Count = 4
    gpus: int = Field(1, ge=0)
    gpu_type: str | None = None
    nodes: Count = 1
    concurrent: Count | None = None
    warning_seconds: int = Field(120, ge=1, le=65535)
    setup: Annotated[list[str], BeforeValidator(as_list)] = []
    options: Options = {}
    report_options: Options = {}

    @property
    def ranks(self) -> int:
        return self.nodes * max(self.gpus, 1)

    @field_validator("partition", mode="before")
    @classmethod
    def _join_partitions(cls, value: Any) -> Any:
        return ",".join(map(str, value)) if isinstance(value, list) else value

    @field_validator("memory")
    @classmethod
    def _check_memory(cls, value: str) -> str:
        if not (size := re.fullmatch(r"(\d+) ?([MGT])(?:I?B)?", value.upper())):
            raise ValueError("give a whole number and a unit, such as 32G.")
        return size[1] + size[2]

    @field_validator("options", "report_options")
    @classmethod
    def _check_options(cls, options: Options) -> Options:
        named = {name.removeprefix("--").replace("_", "-"): value for name, value in options.items()}
        for name in named:
            if not re.fullmatch(r"[a-z][a-z-]+", name):
                raise ValueError(f"'{name}' is not the long name of an sbatch option, such as qos.")
        return named

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if own := sorted(_OWN_OPTIONS.intersection(self.options)):
            raise ValueError(f"rfseg sets --{own[0]} itself, from keys such as gpus. Take it out of options.")
        if self.time is None:
            return self
        # Slurm would read 12:00 as twelve minutes, which is seldom what was meant.
        if not (parts := _TIME.fullmatch(self.time)):
            raise ValueError(f"time cannot be '{self.time}'. Write it in full, as 12:00:00 or 2-00:00:00.")
        days, hours, minutes, seconds = map(int, parts.groups("0"))
        if ((days * 24 + hours) * 60 + minutes) * 60 + seconds <= self.warning_seconds + 60:
            raise ValueError(
                f"time {self.time} leaves none to train, as the warning comes up to "
                f"{self.warning_seconds + 60} s before the end. Raise time, or lower warning_seconds."
            )
        return self


class StudyFile(_Section):
    """`docs/clusters.md` explains each key."""

    bundles: Annotated[list[BundleEntry], _as_entries("bundle"), Field(min_length=1)]
    datasets: Annotated[list[DatasetEntry], _as_entries("dataset"), Field(min_length=1)]
    folds: int | list[int] | None = None
    seeds: list[Seed] = Field([0], min_length=1)
    settings: dict[str, JsonValue] = {}
    vary: dict[str, Annotated[list[JsonValue], Field(min_length=1)]] = {}
    output_dir: str | None = None
    slurm: Slurm = Slurm()

    @field_validator("folds", mode="before")
    @classmethod
    def _check_folds(cls, value: Any) -> Any:
        counted = isinstance(value, int) and 3 <= value <= MOST_RUNS
        if not counted and not (isinstance(value, list) and value and all(type(n) is int for n in value)):
            raise ValueError("give their number, 3 or more, or a list of those to run, such as [0, 1].")
        return value


class _Loader(yaml.SafeLoader):
    """Reads numbers as people mean them. Plain YAML takes 12:00:00 for 43200, 010 for 8 and 1e-3 for text."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [rule for rule in rules if rule[0].endswith((":bool", ":null", ":merge"))]
        for first, rules in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node, seen = super().compose_mapping_node(anchor), set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f"'{key.value}' is given twice", problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return node


_Loader.add_implicit_resolver("tag:yaml.org,2002:int", re.compile(r"[-+]?(0|[1-9]\d*)$"), None)
_Loader.add_implicit_resolver(
    "tag:yaml.org,2002:float", re.compile(r"[-+]?(\d+\.\d*|\.\d+|\d+(?=[eE]))([eE][-+]?\d+)?$"), None
)


def read_study_file(path: Path) -> StudyFile:
    if not path.is_file():
        raise RfsegError(
            f"There is no study file {path}. Name a YAML file, such as pipelines/loos_small.yaml."
        )
    if path.stat().st_size > MOST_BYTES:
        raise RfsegError(f"{path} is over 1 MB, too large for a study file. Name the study's YAML file.")
    try:
        with path.open("rb") as file:
            return StudyFile.model_validate(yaml.load(file, _Loader))
    except (yaml.YAMLError, RecursionError) as error:
        raise RfsegError(
            f"{path} is not valid YAML: {' '.join(str(error).split())}. Save it as UTF-8, indent with "
            "spaces, and put patterns, Windows paths and ${VARIABLES} in 'single quotes'."
        ) from None
    except ValidationError as error:
        faults = dict.fromkeys(map(_describe, error.errors()[:10]))
        raise RfsegError("\n- ".join([f"{path} needs correcting:", *faults])) from None


def _describe(fault: Any) -> str:
    place = [f"item {part + 1}" if isinstance(part, int) else part for part in fault["loc"]]
    reason = fault["msg"].removeprefix("Value error, ")
    if fault["type"] == "list_type":
        reason = f"give a list in square brackets, such as [{fault['input']}]."
    elif fault["type"] == "missing":
        reason = "this key is missing. Add it."
    return ": ".join([*place, reason])
