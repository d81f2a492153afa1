"""Every setting of a run, with its type and its limits."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from rfseg.errors import RfsegError, did_you_mean

LARGEST_SIDE = 4096
_SHORT_PRECISIONS = {"fp32": "float32", "32": "float32", "bf16": "bfloat16", "fp16": "float16"}


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _as_axes(value: Any) -> Any:
    return re.split(r"[,x\s]+", value.strip("[]() ")) if isinstance(value, str) else as_list(value)


Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Side = Annotated[int, Field(ge=1, le=LARGEST_SIDE)]
Sides = Annotated[tuple[Side, ...], BeforeValidator(_as_axes), Field(min_length=1, max_length=3)]
Spacing = Annotated[tuple[Positive, ...], BeforeValidator(_as_axes), Field(min_length=1, max_length=3)]
Folder = Annotated[Path, AfterValidator(lambda path: path.expanduser().resolve())]
SliceAxis = Literal["sagittal", "coronal", "axial", 0, 1, 2]
Precision = Annotated[
    Literal["auto", "float32", "bfloat16", "float16"],
    BeforeValidator(lambda value: _SHORT_PRECISIONS.get(str(value), value)),
]


class Settings(BaseModel):
    """What a user may set. None leaves the choice to the recipe and the data."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    dataset: str | None = Field(None, description="a data set's name, a manifest CSV or a description YAML")
    dataset_dir: Folder | None = Field(None, description="the folder that holds the data set's files")
    output_dir: Folder | None = Field(None, description="the run folder; by default under runs/")
    overwrite: bool = Field(False, description="replace the run in output_dir")
    patient: str | None = Field(None, description="who each scan is of: file, folder, a CSV or a pattern")
    trust_image_header: bool = Field(False, description="put each mask on its image's grid, as it is")
    count: Count | None = Field(None, description="the number of cases in a synthetic set")
    split_seed: Seed = Field(0, description="decides which patients fall in each split")
    fold: Annotated[int, Field(ge=0)] | None = Field(None, description="a cross-validation fold, from 0")
    folds: int = Field(7, ge=3, description="the number of cross-validation folds")

    image_size: Sides | None = Field(None, description="resize every image to this: 96, or 96,128")
    spacing: Spacing | None = Field(None, description="resample every image to these millimetres")
    slice_axis: SliceAxis | None = Field(
        None, description="the axis along which a 2D network takes slices of a volume"
    )

    recipe: Literal["paper", "tuned"] = Field("tuned", description="paper or tuned")
    gate: Literal["oktay", "study"] | None = Field(None, description="the attention gate: oktay or study")
    epochs: Count | None = Field(None, description="the most epochs to train for")
    steps_per_epoch: Count | None = Field(None, description="steps between validations; by default one pass")
    batch_size: Count | None = Field(None, description="images or patches in a step")
    learning_rate: Positive | None = Field(None, description="the highest learning rate")
    patch_size: Sides | None = Field(None, description="the size of the network's input in training")
    patches_per_image: Count | None = Field(None, description="patches of each image in an epoch")
    augment: bool | None = Field(None, description="whether to use the recipe's augmentation")
    seed: Seed = Field(0, description="decides the first weights, the order and the augmentation")

    test_flips: bool = Field(False, description="average each prediction with that of the mirror image")
    remove_isolated: bool = Field(False, description="drop regions beyond the count seen in training")
    tile_size: Sides | None = Field(None, description="the largest input in inference")
    surface_tolerance: Positive = Field(1.0, description="the tolerance of surface Dice, in mm")

    device: str = Field("auto", description="auto, cpu, cuda or cuda:N")
    precision: Precision = Field("auto", description="auto, float32, bfloat16 or float16")

    def filled_from(self, defaults: Mapping[str, Any]) -> "Settings":
        """A copy in which each setting that is still None takes its value from `defaults`."""
        still_open = {name: value for name, value in defaults.items() if getattr(self, name) is None}
        if self.spacing:
            still_open.pop("image_size", None)  # either one decides the grid
        return self.model_copy(update=still_open)

    @field_validator("*", mode="before")
    @classmethod
    def _read_as_typed(cls, value: Any, info: ValidationInfo) -> Any:
        field = cls.model_fields[str(info.field_name)]
        if value is None or (isinstance(value, str) and value.lower() in ("none", "null")):
            return field.default
        if value == "" or (isinstance(value, bool) and field.annotation not in (bool, bool | None)):
            raise ValueError("it needs a value")
        if info.field_name == "dataset" and isinstance(value, Path):
            return str(value)
        return value


TEXT_SETTINGS = ("dataset", "dataset_dir", "output_dir", "patient")
"""Taken from a command line as typed: never read as a number or as one of MONAI's expressions."""


def read_settings(values: Mapping[str, Any], *also_known: str) -> Settings:
    """Validate settings, and name every one that is wrong. `also_known` names are suggested too."""
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = {}
        for problem in error.errors():
            name = str(problem["loc"][0])
            if name not in Settings.model_fields:
                problems[name] = unknown_setting(name, *also_known)
                continue
            reason = problem["msg"].removeprefix("Value error, ")
            meaning = Settings.model_fields[name].description
            problems[name] = f"The setting {name} ({meaning}) cannot be {values[name]!r}: {reason}."
        raise RfsegError("\n".join(problems.values())) from None


def unknown_setting(name: str, *also_known: str) -> str:
    if name == "minutes":
        return "Only `rfseg train auto` takes minutes. For another bundle, set epochs."
    return f"There is no setting '{name}'. {did_you_mean(name, [*Settings.model_fields, *also_known])}"


def per_axis(name: str, values: tuple[Any, ...], axes: int) -> tuple[Any, ...]:
    """One value for each axis, from a setting that has one in all or one for each."""
    if len(values) not in (1, axes):
        raise RfsegError(f"The setting {name} has {len(values)} numbers for {axes} axes. Give 1 or {axes}.")
    return values * (axes // len(values))
