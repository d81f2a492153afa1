"""Write a run as a standard MONAI bundle folder."""

import json
import logging
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rfseg.engine.probe import try_network
from rfseg.errors import RfsegError
from rfseg.files import read_json, write_json, write_text
from rfseg.resources import BUNDLES
from rfseg.run_folder import RunPath
from rfseg.workflows.config import used_keys
from rfseg.workflows.export_card import Card
from rfseg.workflows.export_config import inference_config
from rfseg.workflows.exported import WEIGHTS
from rfseg.workflows.trained import TrainedRun

logger = logging.getLogger(__name__)

_INFERENCE, _METADATA = "configs/inference.json", "configs/metadata.json"
_STAGING = ".partial-"
_ABSOLUTE_PATH = re.compile(r"""(?:^|[\s"'(\[=,])(?:~?/[^\s/]|[A-Za-z]:[\\/]|\\\\|file:/)""")
_SHORTEST_NAME = 3
"""A case called 4 says nothing of whom it is, and would be found in every "CC BY 4.0"."""


def export(run: RunPath, output: str | Path, *, overwrite: bool = False) -> Path:
    """Write a MONAI bundle that gives the same masks as `predict`, and return its folder.

    It holds no pixels, patient or case names, or absolute paths. Running it needs rfseg.

    Args:
        run: A run folder.
        output: A new or empty folder.
        overwrite: Replace the files of an earlier export in `output`. No other folder is written into.
    """
    output = Path(output).expanduser()
    _refuse_to_replace(output, overwrite)
    trained = TrainedRun(run, device="cpu", precision="float32")
    trial = try_network(trained.network, trained.preparation.channels, trained.plan.patch)
    card = _card(trained, trial.out_channels)
    config = inference_config(trained, card.labels)
    config = _network_definitions(trained, taken=config) | config

    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_STAGING, dir=output) as temporary:
        staged = Path(temporary)
        write_json(staged / _INFERENCE, config)
        write_json(staged / _METADATA, card.metadata())
        write_text(staged / "docs" / "README.md", card.readme())
        write_text(staged / "LICENSE", card.licence())
        shutil.copyfile(BUNDLES / "logging.conf", staged / "configs" / "logging.conf")
        (staged / WEIGHTS).parent.mkdir()
        shutil.copyfile(trained.run.model_file, staged / WEIGHTS)
        for file in [path for path in staged.rglob("*") if path.is_file()]:
            target = output / file.relative_to(staged)
            target.parent.mkdir(exist_ok=True)
            file.replace(target)
    return output


def _refuse_to_replace(output: Path, overwrite: bool) -> None:
    if output.is_file():
        raise RfsegError(f"The output {output} is a file. Give a new or empty folder.")
    if all(path.name.startswith(_STAGING) for path in output.glob("*")):
        return
    try:
        is_export = "rfseg_run" in read_json(output / _METADATA)
    except (OSError, ValueError, TypeError):
        is_export = False
    if not is_export:
        raise RfsegError(f"{output} holds files that are not an exported bundle. Give a new or empty folder.")
    if not overwrite:
        raise RfsegError(f"{output} already holds a bundle. Add --overwrite, or choose another folder.")


def _network_definitions(trained: TrainedRun, taken: Mapping[str, Any]) -> dict[str, Any]:
    """`network_def`, and whatever else of the run's config it refers to."""
    keys = used_keys(trained.config, ["network_def"])
    definitions = {key: value for key, value in trained.config.items() if key in keys}
    remedy = f"Rewrite network_def without it in {trained.run.config_file}, and export again."
    if clashes := sorted(keys & set(taken)):
        raise RfsegError(f"network_def refers to @{clashes[0]}, a name that the bundle needs. {remedy}")
    for key, value in definitions.items():
        if _ABSOLUTE_PATH.search(json.dumps(value)):
            raise RfsegError(f"{key} holds an absolute path, which a bundle for sharing must not. {remedy}")
    return definitions


def _card(trained: TrainedRun, out_channels: int) -> Card:
    run, data = trained.run, trained.config["data"]
    names = {*data["hashes"], *(run.split().patient if run.split_file.is_file() else ())}
    private = {f" {_words(name)} " for name in names if len(_words(name)) >= _SHORTEST_NAME}

    def shareable(text: str, instead: str) -> str:
        """The user's own words, unless they give something away."""
        words = f" {_words(text)} "
        if _ABSOLUTE_PATH.search(text) or any(name in words for name in private):
            logger.warning(
                f"'{text}' is left out of the bundle: it holds a path, or a case's or patient's name."
            )
            return instead
        return _inert(text) or instead

    if not run.summary_file.is_file():
        logger.warning(f"{run.path} has not finished. The bundle has its best weights so far, and no scores.")
    return Card(
        trained,
        out_channels,
        labels={int(value): shareable(name, f"label {value}") for value, name in data["labels"].items()},
        data_source=shareable(data["source"], "not stated"),
        data_licence=shareable(data["licence"], "not stated"),
        summary=run.summary() if run.summary_file.is_file() else {},
    )


def _words(text: object) -> str:
    return " ".join(re.findall(r"[^\W_]+", str(text).casefold()))


def _inert(text: str) -> str:
    """One line that MONAI's parser, which also reads the metadata, takes for plain text."""
    line = re.sub(r"(?<=[@%])(?=#|::)", " ", " ".join(text.split()))
    return f"'{line}'" if line.startswith(("$", "@", "%")) else line
