"""A bundle's file: its settings, its network and one call into the workflows."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rfseg.errors import RfsegError
from rfseg.files import write_text
from rfseg.resources import BUNDLES

_LISTED_SETTINGS = {
    "dataset": None,
    "dataset_dir": None,
    "output_dir": None,
    "recipe": "tuned",
    "epochs": None,
    "batch_size": None,
    "image_size": None,
    "fold": None,
    "gate": None,
    "precision": "auto",
    "device": "auto",
    "seed": 0,
    "split_seed": 0,
    "in_channels": 1,
    "out_channels": 1,
}
_REPLACEABLE_PARTS: dict[str, Any] = {"loss": None, "optimizer": None, "augmentation": None, "handlers": []}
_COMPANIONS = ("metadata.json", "logging.conf")


def unet_definition(spatial_dims: int, channels: list[int], kernel_size: Any, **more: Any) -> dict[str, Any]:
    """A `network_def` for `rfseg.networks.UNet` that takes its inputs and labels from the data."""
    return {
        "_target_": "rfseg.networks.UNet",
        "spatial_dims": spatial_dims,
        "in_channels": "@in_channels",
        "out_channels": "@out_channels",
        "channels": channels,
        "kernel_size": kernel_size,
        **more,
        "gate": "@gate",
    }


def bundle_text(network_def: Mapping[str, Any], **settings: Any) -> str:
    """A runnable bundle as JSON. A setting left as null takes the recipe's value."""
    config = {
        **_LISTED_SETTINGS,
        **settings,
        "network_def": network_def,
        **_REPLACEABLE_PARTS,
        "run": {"_target_": "rfseg.workflows.bundle.run"},
    }
    return config_text(config)


def config_text(config: Mapping[str, Any]) -> str:
    text = json.dumps(config, indent=2)
    # A list of numbers reads best on one line.
    return re.sub(r"\[\n[\s\d.,]*\]", lambda numbers: json.dumps(json.loads(numbers[0])), text) + "\n"


def write_bundle(path: Path, text: str, overwrite: bool = False) -> None:
    """Write a bundle and, unless they are there, the two files that MONAI's runner looks for beside it.

    A different file at `path` is refused unless `overwrite` is set.
    """
    check_bundle_target(path, text, overwrite)
    write_text(path, text)
    for name in _COMPANIONS:
        if not path.with_name(name).exists():
            shutil.copyfile(BUNDLES / name, path.with_name(name))


def check_bundle_target(path: Path, text: str, overwrite: bool) -> None:
    if path.suffix.lower() != ".json" or path.name in _COMPANIONS or path.is_dir():
        raise RfsegError(f"{path} cannot be a bundle. Name a JSON file of its own, such as my_unet.json.")
    if path.exists() and not overwrite and path.read_bytes().splitlines() != text.encode().splitlines():
        raise RfsegError(f"{path} exists and holds something else. Name another file, or give --overwrite.")
