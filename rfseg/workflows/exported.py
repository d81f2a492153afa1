"""The components that an exported bundle runs on.

Bundles that users have shared name these classes and functions, so their names and arguments must stay.
"""

import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

from ignite.engine import Engine, Events
from monai.bundle import ConfigWorkflow
from monai.engines import Evaluator
from monai.transforms import Transform
from monai.utils import ensure_tuple
from torch import nn

from rfseg.data.reading import read_image
from rfseg.data.writing import write_mask
from rfseg.engine.execution import explaining_out_of_memory
from rfseg.errors import RfsegError, did_you_mean, exiting_on_error
from rfseg.files import expanded
from rfseg.run_folder import RunFolder
from rfseg.settings import read_settings
from rfseg.tables import write_table
from rfseg.workflows.config import used_keys
from rfseg.workflows.ensemble import Ensemble
from rfseg.workflows.predict import VOLUME_COLUMNS, Predictions, remark_on, volume_rows
from rfseg.workflows.prediction_jobs import VOLUMES, find_inputs, plan_jobs, refuse_to_replace
from rfseg.workflows.runner import caller, in_monai_runner, typed_options

logger = logging.getLogger(__name__)

WEIGHTS = "models/model.pt"
_PATHS = ("bundle_root", "dataset_dir", "output_dir")


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Take bad input out of MONAI's wrappers. On the command line it ends with no traceback."""
    with exiting_on_error() if in_monai_runner() else nullcontext():
        try:
            yield
        except RuntimeError as error:
            if isinstance(error.__cause__, RfsegError):
                raise error.__cause__ from None
            raise


@_plain_errors()
def initialize() -> None:
    """Find the bundle's folder, refuse a mistyped option, and keep paths from being read as expressions."""
    # MONAI evaluates whatever it hands to a component, and does not say where the config lies.
    if (workflow := caller(ConfigWorkflow)) is None:
        return
    config, typed = workflow.parser.get(), typed_options()
    known = used_keys(config, [workflow.init_id, workflow.run_id, workflow.final_id])
    if unknown := [name for name in typed if name in config and name not in known]:
        raise RfsegError(f"This bundle has no setting '{unknown[0]}'. {did_you_mean(unknown[0], known)}")
    config["bundle_root"] = config["bundle_root"] or workflow.config_root_path.absolute().parent
    for name in _PATHS:
        value = typed.get(name, config[name])
        if isinstance(value, bool) or value == "":
            raise RfsegError(f"The setting {name} needs a path.")
        if value is not None:
            # No expression starts as an absolute path does, but MONAI rewrites the # in any string.
            path = _resolved(value)
            config[name] = path if "#" in str(path) or "::" in str(path) else str(path)
    workflow.parser.parse(reset=True)


def _resolved(path: object) -> Path:
    return expanded(str(path)).resolve()


class _BundleAsRun(RunFolder):
    def __init__(self, root: Path, config: dict[str, Any]) -> None:
        super().__init__(root)
        self.model_file, self._config = root / WEIGHTS, config

    def config(self) -> dict[str, Any]:
        return self._config


@_plain_errors()
def load_model(
    network_def: nn.Module,
    bundle_root: str | Path | None,
    preparation: Mapping[str, Any],
    inference: Mapping[str, Any],
    data: Mapping[str, Any],
    device: object = "auto",
    **settings: Any,
) -> Ensemble:
    """Load the bundle's weights into `network_def`, and open it as `rfseg predict` opens a run."""
    config = {"preparation": preparation, "inference": inference, "data": data}
    folder = _BundleAsRun(
        _resolved(bundle_root or "."), config | {"network_def": {"_target_": lambda: network_def}}
    )
    if not folder.model_file.is_file():
        raise RfsegError(
            f"There is no {folder.model_file}. Set bundle_root to the folder that holds models/."
        )
    return Ensemble([folder], device=str(device), **settings)


def list_scans(
    model: Ensemble, dataset_dir: str | Path | None, output_dir: str | Path
) -> list[dict[str, Any]]:
    """`{"image": [a file for each channel]}` for each scan. Having none is an error only in `run`."""
    if dataset_dir is None:
        return []
    source, output = _resolved(dataset_dir), _resolved(output_dir)
    try:
        scans = find_inputs(source, output)
    except RfsegError:
        return []
    return [{"image": list(job.images)} for job in plan_jobs(scans, source, output, model, False)]


def _files(item: Mapping[str, Any]) -> list[Path]:
    return [Path(file).expanduser().absolute() for file in ensure_tuple(item["image"])]


class PrepareScan(Transform):
    """Reads the files under `image`, and puts there a stack `(images, channels, *grid)` for the network."""

    @_plain_errors()
    def __init__(self, model: Ensemble, spacing: float | Sequence[float] | str | None = None) -> None:
        self.model, self.spacing = model, read_settings({"spacing": spacing}).spacing

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        files = _files(data)
        scan = read_image(files, self.spacing)
        try:
            ((stack, placement),) = self.model.prepare(scan)
        except RfsegError as error:
            raise RfsegError(f"{files[0]}: {error}") from None
        return {**data, "image": stack, "files": files, "scan": scan, "placement": placement}


class MaskOnSource(Transform):
    """Turns the logits under `pred` into a mask on the scan's own grid, in the user's label values."""

    def __init__(self, model: Ensemble) -> None:
        self.trained = model.members[0]

    def __call__(self, data: Mapping[str, Any]) -> dict[str, Any]:
        return {**data, "pred": self.trained.cleaned(self.trained.mask(data["pred"], data["placement"]))}


class MaskWriter:
    """A handler that writes the masks and `volumes.csv` as `rfseg predict` does."""

    @_plain_errors()
    def __init__(
        self, model: Ensemble, dataset_dir: str | Path | None, output_dir: str | Path, overwrite: bool = False
    ) -> None:
        self.model, self.output = model, _resolved(output_dir)
        self.source = None if dataset_dir is None else _resolved(dataset_dir)
        self.overwrite = read_settings({"overwrite": overwrite}).overwrite

    def attach(self, evaluator: Engine) -> None:
        evaluator.add_event_handler(Events.STARTED, self._name_masks)
        evaluator.add_event_handler(Events.ITERATION_COMPLETED, self._write)
        evaluator.add_event_handler(Events.COMPLETED, self._finish)

    def _name_masks(self, evaluator: Any) -> None:
        scans = [file for item in evaluator.data_loader.dataset.data for file in _files(item)]
        source = self.source
        # A list given in place of `datalist` need not lie in `dataset_dir`.
        if source is None or not all(scan.is_relative_to(source) for scan in scans):
            source = Path(os.path.commonpath(scans))
        jobs = plan_jobs(scans, source, self.output, self.model, False)
        refuse_to_replace(jobs, self.output, self.overwrite)
        self._jobs = {file: job for job in jobs for file in job.images}
        self._rows: list[dict[str, Any]] = []
        self.result = Predictions()

    def _write(self, evaluator: Any) -> None:
        file, scan = evaluator.state.batch["files"][0], evaluator.state.batch["scan"]
        job, mask = self._jobs[file], evaluator.state.output["pred"].cpu().numpy()
        write_mask(mask, job.mask, file, scan.geometry)
        self.result.written.append(job.mask)
        if note := remark_on(job, scan, self.model, self.result):
            logger.warning(f"{file}: {note}")
        self._rows += volume_rows(job.case, mask, scan.geometry, self.model.labels, note)

    def _finish(self) -> None:
        write_table(self.output / VOLUMES, self._rows, VOLUME_COLUMNS)
        logger.info(f"Masks in {self.output}: {len(self.result.written)} written.")


@_plain_errors()
def run(evaluator: Evaluator, writer: MaskWriter, datalist: Sequence[Mapping[str, Any]]) -> list[Path]:
    """Segment the scans, and return their masks. MONAI alone would let an empty list pass."""
    if not datalist:
        if writer.source is not None:
            find_inputs(writer.source, writer.output)  # says why there are none
        raise RfsegError("No scan is named. Add --dataset_dir with a scan, or a folder of scans.")
    with explaining_out_of_memory("Set a smaller tile_size."):
        evaluator.run()
    return writer.result.written
