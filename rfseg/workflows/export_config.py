"""The inference config of an exported bundle."""

from collections.abc import Mapping
from typing import Any

from rfseg.workflows.exported import (
    MaskOnSource,
    MaskWriter,
    PrepareScan,
    initialize,
    list_scans,
    load_model,
    run,
)
from rfseg.workflows.trained import TrainedRun

_AS_TRAINED = ("test_flips", "remove_isolated", "tile_size")


def inference_config(trained: TrainedRun, labels: Mapping[int, str]) -> dict[str, Any]:
    """All of `inference.json` but the network."""

    def own(component: Any, *references: str, **arguments: Any) -> dict[str, Any]:
        name = f"{component.__module__}.{component.__name__}"
        return {"_target_": name, **{key: f"@{key}" for key in references}, **arguments}

    return {
        "bundle_root": None,
        "dataset_dir": None,
        "output_dir": "masks",
        "overwrite": False,
        "spacing": None,
        "device": "$torch.device('cuda' if torch.cuda.is_available() else 'cpu')",
        "precision": "auto",
        **{name: trained.config[name] for name in _AS_TRAINED},
        "model": own(
            load_model,
            *("network_def", "bundle_root", "device", "precision", *_AS_TRAINED),
            preparation=trained.config["preparation"],
            inference=trained.config["inference"],
            data={"labels": labels, "ranges": trained.config["data"]["ranges"]},
        ),
        "network": "$@model.members[0].network",
        "inferer": "$@model.members[0].inferer",
        "preprocessing": own(PrepareScan, "model", "spacing"),
        "postprocessing": own(MaskOnSource, "model"),
        "datalist": own(list_scans, "model", "dataset_dir", "output_dir"),
        "dataset": {"_target_": "Dataset", "data": "@datalist", "transform": "@preprocessing"},
        "dataloader": {
            "_target_": "torch.utils.data.DataLoader",
            "dataset": "@dataset",
            "collate_fn": "$lambda scans: scans[0]",
        },
        "writer": own(MaskWriter, "model", "dataset_dir", "output_dir", "overwrite"),
        "handlers": ["@writer"],
        "evaluator": {
            "_target_": "SupervisedEvaluator",
            "device": "$@model.members[0].execution.device",
            "val_data_loader": "@dataloader",
            "network": "@network",
            "inferer": "@inferer",
            "postprocessing": "@postprocessing",
            "val_handlers": "@handlers",
            "decollate": False,
        },
        "initialize": own(initialize),
        "run": own(run, "evaluator", "writer", datalist="$@dataset.data"),
    }
