"""Reading a bundle's config, and building its parts with MONAI's parser."""

import copy
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigParser
from torch import nn
from torch.optim import Optimizer

from rfseg.errors import RfsegError
from rfseg.settings import TEXT_SETTINGS, Settings, read_settings, unknown_setting

PARTS = ("network_def", "loss", "optimizer", "augmentation", "handlers")
CHANNELS = ("in_channels", "out_channels")
_RUNNER_KEYS = ("initialize", "run", "finalize", "_meta_", "_desc_", "bundle_root")
_REFERENCE = re.compile(r"[@%](?:::|#)*(\w+)")


def load_config(path: str | Path) -> dict[str, Any]:
    """The raw content of a JSON or YAML config that has a `network_def`. Nothing in it runs yet."""
    try:
        config = ConfigParser.load_config_file(path)
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise RfsegError(f"Cannot read the config {path}: {error}") from None
    if not isinstance(config, dict) or not config.get("network_def"):
        raise RfsegError(f"{path} has no network_def. Copy a shipped bundle and edit it.")
    return config


def with_overrides(config: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A copy of `config` with new values. A key may point inside a part, as in `network_def#channels`."""
    parser = ConfigParser(copy.deepcopy(dict(config)))
    for key, value in overrides.items():
        if key in CHANNELS:
            raise RfsegError(f"{key} follows the data. To fix it instead, set network_def#{key}.")
        try:
            parser[key] = value
        except (KeyError, IndexError, TypeError, ValueError):
            raise RfsegError(unknown_setting(key, *PARTS)) from None
    return dict(parser.get())


def settings_of(config: Mapping[str, Any], typed: Iterable[str] = ()) -> Settings:
    """The validated settings of a config. Text settings named in `typed` are never evaluated."""
    known = used_keys(config, [*Settings.model_fields, *PARTS, *CHANNELS, *_RUNNER_KEYS])
    if unknown := [key for key in config if key not in known]:
        raise RfsegError("\n".join(unknown_setting(key, *PARTS) for key in unknown))
    literal = set(typed) & set(TEXT_SETTINGS)
    values = {key: value for key, value in config.items() if key in Settings.model_fields}
    for key, value in values.items():
        if key not in literal and _is_formula(value):
            values[key] = Parts(config, [key]).build(key)
    settings = read_settings(values)
    if settings.gate and "gate" not in used_keys(config, ["network_def"]):
        raise RfsegError('The setting gate would do nothing: network_def does not use "@gate". Leave it out.')
    return settings


def used_keys(config: Mapping[str, Any], roots: Iterable[str]) -> set[str]:
    """The top-level keys that `roots` need, through any chain of references, and the imports."""
    used: set[str] = set()
    waiting = [*roots, "imports"]
    while waiting:
        key = waiting.pop()
        if key in config and key not in used:
            used.add(key)
            waiting += _REFERENCE.findall(json.dumps(config[key], default=repr))
    return used


class Parts:
    """Builds some keys of a config. MONAI's parser sees only what those need, never the data's text."""

    def __init__(self, config: Mapping[str, Any], keys: Iterable[str] = PARTS) -> None:
        used = used_keys(config, keys)
        self._config = {key: copy.deepcopy(value) for key, value in config.items() if key in used}
        self._parser = ConfigParser(copy.deepcopy(self._config))

    def build(self, key: str, **more_arguments: Any) -> Any:
        """The object that `key` defines, or None if there is no such key. Each is built once."""
        if key.split("::")[0] not in self._config:
            return None
        try:
            if more_arguments:
                component = self._parser.get_parsed_content(key, instantiate=False)
                return component.instantiate(**more_arguments)
            return self._parser.get_parsed_content(key)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__ is not None:
                cause = cause.__cause__
            raise RfsegError(f"Cannot build {key}: {cause} Correct it in the config.") from error

    def network(self) -> nn.Module:
        network = self.build("network_def")
        if not isinstance(network, nn.Module):
            raise RfsegError("network_def does not give a torch.nn.Module. Name its class in _target_.")
        return network

    def optimizer(self, network: nn.Module, learning_rate: float) -> Optimizer | None:
        """The config's own, if it has one. It is given the weights and the rate, unless it names them."""
        if not (definition := self.flattened().get("optimizer")):
            return None
        defaults = (
            {"params": network.parameters(), "lr": learning_rate} if isinstance(definition, dict) else {}
        )
        optimizer = self.build(
            "optimizer", **{key: defaults[key] for key in defaults if key not in definition}
        )
        if not isinstance(optimizer, Optimizer):
            raise RfsegError('optimizer must be a MONAI component, such as {"_target_": "torch.optim.SGD"}.')
        return optimizer

    def flattened(self) -> dict[str, Any]:
        """The definitions with macros expanded, and references replaced wherever they give plain values."""
        self.build(next(iter(self._config)))
        return {key: self._flatten(key, self._parser[key]) for key in self._config}

    def _flatten(self, place: str, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._flatten(f"{place}::{key}", item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._flatten(f"{place}::{index}", item) for index, item in enumerate(value)]
        try:
            return json.loads(json.dumps(self.build(place))) if _is_formula(value) else value
        except TypeError:
            return value


def build_network(config: Mapping[str, Any]) -> nn.Module:
    return Parts(config, ["network_def"]).network()


def _is_formula(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("$", "@", "%"))
