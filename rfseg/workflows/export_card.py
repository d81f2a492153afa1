"""What an exported bundle says about itself: its metadata, its README and its licence."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import distribution
from typing import Any

from rfseg.data.problems import counted
from rfseg.engine.windows import grown
from rfseg.workflows.trained import TrainedRun

_SCHEMA = (
    "https://github.com/Project-MONAI/MONAI-extra-test-data/releases/download/0.8.1/meta_schema_20240725.json"
)
_INTENDED_USE = "Research, not clinical use"
_INTENSITIES = {
    "range": "scaled to the range 0 to 1",
    "zscore": "scaled to mean 0 and standard deviation 1",
    "ct": "clipped to the windows in configs/inference.json, then standardised",
}


@dataclass(frozen=True)
class Card:
    """The facts of a run that may be shared. The user's own text in them has been screened."""

    trained: TrainedRun
    out_channels: int
    labels: dict[int, str]
    data_source: str
    data_licence: str
    summary: dict[str, Any]

    def metadata(self) -> dict[str, Any]:
        config, preparation, plan = self.trained.config, self.trained.preparation, self.trained.plan
        # A build's suffix, such as +cpu, is nothing that a user of the bundle needs.
        versions = {name: version.partition("+")[0] for name, version in config["versions"].items()}
        classes = ["background", *(self.labels[value] for value in preparation.labels)][-self.out_channels :]
        channels = [f"channel {index}" for index in range(preparation.channels)]
        scores = {f"mean_{name}": self.summary.get(name) for name in ("dice", "jaccard")}
        return {
            "schema": _SCHEMA,
            "version": "1.0.0",
            "changelog": {"1.0.0": "Exported by rfseg"},
            "monai_version": versions["monai"],
            "pytorch_version": versions["torch"],
            "numpy_version": versions["numpy"],
            "required_packages_version": {name: versions[name] for name in ("rfseg", "pytorch-ignite")},
            "name": "rfseg segmentation model",
            "task": self._task(),
            "description": f"{self._task()}. Running this bundle needs the rfseg package.",
            "authors": "Not stated",
            "copyright": "See LICENSE",
            "data_source": self.data_source,
            "data_type": "synthetic" if config["data"]["synthetic"] else "scans",
            "eval_metrics": {name: value for name, value in scores.items() if value is not None},
            "intended_use": _INTENDED_USE,
            "rfseg_run": {key: config[key] for key in ("format", "recipe", "epochs", "seed")},
            "network_data_format": {
                "inputs": {"image": _tensor("magnitude", plan.patch, channels)},
                "outputs": {"pred": _tensor("logits", grown(plan.patch, plan.margin, -1), classes)},
            },
        }

    def readme(self) -> str:
        preparation, plan, summary = self.trained.preparation, self.trained.plan, self.summary
        network = type(self.trained.network)
        facts = {
            "scans": f"{preparation.source_dims}D, with {counted(preparation.channels, 'channel')}",
            "labels in the masks": ", ".join(f"{value}: {name}" for value, name in self.labels.items()),
            "network": f"{network.__module__}.{network.__name__}, {len(plan.patch)}D",
            "grid": self._grid(),
            "intensities": _INTENSITIES[preparation.intensity],
            "training data": self.data_source,
            "its licence": self.data_licence,
        }
        if self.trained.config["data"]["synthetic"]:
            facts["training data"] += " (its labels are synthetic)"
        if summary.get("dice") is not None:
            counts = ", ".join(f"{count} {status}" for status, count in summary["counts"].items())
            facts["mean test Dice"] = (
                f"{summary['dice']:.4f} over {counted(summary['cases'], 'case')} (labels: {counts})"
            )
        rows = "\n".join(f"| {name} | {_escaped(text)} |" for name, text in facts.items())
        return f"""\
# {self._task(_escaped(", ".join(self.labels.values())))}

A MONAI bundle, exported by rfseg. {_INTENDED_USE}. It needs rfseg \
{self.trained.config["versions"]["rfseg"]} or later, and the package of the network below.

```sh
python -m monai.bundle run --config_file configs/inference.json --dataset_dir SCANS --output_dir MASKS
```

`SCANS` is a file, the folder of a DICOM series, or a tree of them. Files named `NAME_0000`, `NAME_0001` and
so on are the channels of one scan. `MASKS` mirrors it, and gets `volumes.csv`. Add `--overwrite true` to
replace earlier masks, or `--device cpu` to leave a GPU alone. A MONAI config can run code: run only bundles
that you trust.

| | |
|---|---|
{rows}
"""

    def licence(self) -> str:
        return (
            "The configs and docs of this bundle come from rfseg, under the Apache License 2.0 below.\n\n"
            "That licence does not cover models/model.pt. Whoever trained the weights sets their terms,\n"
            f"within the licence of the training data, which is: {self.data_licence}\n\n"
            + (
                distribution("rfseg").read_text("licenses/LICENSE")
                or "https://www.apache.org/licenses/LICENSE-2.0\n"
            )
        )

    def _task(self, labels: str | None = None) -> str:
        labels = labels or ", ".join(self.labels.values())
        return f"Segmentation of {labels} in {self.trained.preparation.source_dims}D scans"

    def _grid(self) -> str:
        preparation = self.trained.preparation
        sizes = " x ".join(f"{size:g}" for size in preparation.spacing or preparation.image_size or ())
        grid = f"{sizes} {'mm' if preparation.spacing else 'pixels'}" if sizes else "each scan's own"
        return (
            grid if preparation.slice_axis is None else f"{grid}, sliced along axis {preparation.slice_axis}"
        )


def _tensor(kind: str, shape: Sequence[int], channels: Sequence[str]) -> dict[str, Any]:
    return {
        "type": "image",
        "format": kind,
        "modality": "n/a",
        "num_channels": len(channels),
        "spatial_shape": list(shape),
        "dtype": "float32",
        "value_range": [],
        "is_patch_data": True,
        "channel_def": {str(index): name for index, name in enumerate(channels)},
    }


def _escaped(text: str) -> str:
    """Users' text stays text in Markdown."""
    return re.sub(r"[\\`*_\[\]<>|&]", r"\\\g<0>", text)
