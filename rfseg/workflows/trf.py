"""The theoretical receptive field of a bundle, a config, a run or a module."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import torch
from pydantic import TypeAdapter, ValidationError
from torch import nn

from rfseg.engine.probe import network_inputs
from rfseg.errors import RfsegError
from rfseg.receptive_field import FieldError, TheoreticalField, theoretical_field
from rfseg.resources import find_bundle
from rfseg.run_folder import RunFolder, RunPath
from rfseg.settings import Sides, Spacing, per_axis
from rfseg.workflows.config import Parts, build_network, load_config

_DEFAULT_SIDES = {1: 576, 2: 576, 3: 96}


def trf(
    config: RunPath | nn.Module,
    shape: int | Sequence[int] | str | None = None,
    spacing: float | Sequence[float] | str | None = None,
    in_channels: int | None = None,
) -> dict[str, Any]:
    """Find a network's exact field, and return what `rfseg trf --json` prints.

    The keys are the attributes of `TheoreticalField`, with `spacing`, `largest_mm` and `smallest_mm`.

    Args:
        config: A bundle's name, a config file with a `network_def`, a run folder, or a network.
            A config can run code: open only those that you trust.
        shape: The image's size, for all axes or for each. By default the config's `patch_size` or
            `image_size`, or else 576 in 2D and 96 in 3D.
        spacing: Millimetres per pixel, likewise. By default the one that the config resamples to.
        in_channels: The image's channels. By default the network's first convolution tells.
    """
    sides = _numbers("shape", shape, Sides, "576,576")
    sizes = _numbers("spacing", spacing, Spacing, "0.8,0.8")
    if isinstance(config, nn.Module):
        field = _field(config, sides, in_channels)
    else:
        config = os.fspath(config)
        path = Path(config).expanduser()
        is_run = path.is_dir() and not _names_a_bundle(config)
        content = RunFolder(path).config() if is_run else load_config(find_bundle(config))
        own_sides, own_sizes = _own_grid(content)
        field = _field_of_config(content, sides or own_sides, in_channels)
        sizes = sizes or own_sizes
    return _described(field, per_axis("spacing", sizes, len(field.largest)) if sizes else None)


def _names_a_bundle(config: str) -> bool:
    """A folder named after a bundle hides the bundle only if it holds a run."""
    with suppress(RfsegError):
        return not RunFolder(config).config_file.is_file() and bool(find_bundle(config))
    return False


def _numbers(name: str, value: Any, kind: Any, example: str) -> Any:
    try:
        return None if value is None else TypeAdapter(kind).validate_python(value)
    except ValidationError as error:
        reason = error.errors()[0]["msg"]
        raise RfsegError(
            f"{name} cannot be {value!r}. {reason}. Give 1 to 3 numbers, such as {example}."
        ) from None


def _own_grid(config: Mapping[str, Any]) -> tuple[Any, Any]:
    """The input's size and spacing, where the config states them."""
    parts = Parts(config, ["patch_size", "image_size", "spacing"])
    sides = parts.build("patch_size") or parts.build("image_size")
    sizes = config["preparation"]["spacing"] if "preparation" in config else parts.build("spacing")
    return _numbers("image_size", sides, Sides, "576,576"), _numbers("spacing", sizes, Spacing, "0.8,0.8")


def _field_of_config(config: Mapping[str, Any], sides: Any, channels: int | None) -> TheoreticalField:
    with torch.random.fork_rng(devices=[]):
        # Weights with no data take no time or memory, but some networks need the values of their constants.
        with suppress(RfsegError):
            with torch.device("meta"):
                network = build_network(config)
            return _field(network, sides, channels)
        return _field(build_network(config), sides, channels)


def _field(network: nn.Module, sides: tuple[int, ...] | None, channels: int | None) -> TheoreticalField:
    try:
        axes, likely_channels = network_inputs(network)
    except RfsegError:
        if not sides:
            raise RfsegError(
                "Cannot tell how many axes the network takes. Give --shape, such as 96,96."
            ) from None
        axes, likely_channels = len(sides), 1
    shape = sides if sides and len(sides) > 1 else (sides or (_DEFAULT_SIDES[axes],)) * axes
    if len(shape) != axes:
        raise RfsegError(f"The network is {axes}D, and the shape {shape} is not. Give 1 or {axes} numbers.")
    try:
        return theoretical_field(network, shape, channels or likely_channels)
    except FieldError:
        # A network may repeat or rearrange a grey image before its first convolution.
        if not channels and likely_channels != 1:
            with suppress(FieldError):
                return theoretical_field(network, shape)
        raise


def _described(field: TheoreticalField, spacing: tuple[float, ...] | None) -> dict[str, Any]:
    def in_mm(pixels: Sequence[int] | None) -> list[float] | None:
        return (
            [round(n * size, 6) for n, size in zip(pixels, spacing, strict=True)]
            if pixels and spacing
            else None
        )

    def plain(value: Any) -> Any:
        return [plain(item) for item in value] if isinstance(value, tuple) else value

    names = [entry.name for entry in fields(field) if entry.repr]
    return {
        **{name: plain(getattr(field, name)) for name in [*names, "centre"]},
        "spacing": plain(spacing),
        "largest_mm": in_mm(field.largest),
        "smallest_mm": in_mm(field.smallest),
        "layers": [
            {
                **{name: plain(value) for name, value in asdict(layer).items()},
                "largest_mm": in_mm(layer.largest),
            }
            for layer in field.layers
        ],
    }
