"""The numbers of Loos, Pardasani and Awasthi (2024), for runs that repeat their set-up."""

import re
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from rfseg.reporting.study_runs import StudyRun
from rfseg.resources import PUBLISHED

# A setting matches when it has this value, or none, which leaves it to the recipe.
_PROTOCOL = {
    **{"image_size": 576, "epochs": 200, "batch_size": 2, "learning_rate": 1e-4, "augment": False},
    **{"patch_size": 576, "patches_per_image": 1, "test_flips": False, "remove_isolated": False},
    **dict.fromkeys(("fold", "spacing", "steps_per_epoch", "loss", "optimizer", "augmentation", "handlers")),
}
_FETAL_HEAD_SPLIT = {"train": 350, "val": 74, "test": 76}
_SHAPES_SPLIT = {"train": 700, "val": 150, "test": 150}
# The authors' code swaps prediction and truth, so the published sensitivity is precision.
_OURS_FOR_THEIRS = {
    "sensitivity": "precision",
    **{key: key for key in ("dice", "jaccard", "accuracy", "object_rate", "best_epoch")},
}
NOTE = (
    "Loos, Pardasani and Awasthi (2024), beside the arms that repeat their network, data, split and "
    "protocol. They score at 576 x 576, and rfseg on the source grid. Their sensitivity is precision by the "
    "standard definition, and stands here as such. Their specificity and ERF rates are computed differently, "
    "and are left out. Their fetal-head Dice appears to include one image with an empty mask and a score of "
    "0: the corrected value leaves it out, and is an inference. The shape sets are generated anew."
)


def published_scores(runs: Sequence[StudyRun]) -> dict[str, float]:
    """`published_dice` and so on for an arm's runs, or nothing if their set-up is not the paper's."""
    run = runs[0]
    bundle = re.fullmatch(r"(unet|attention_unet)_trf(\d+)", str(run.config.get("bundle")))
    dataset = paper_name(run)
    results = _read("loos_results.csv", "network", "dataset", "trf")
    if not bundle or (key := (bundle[1], dataset, int(bundle[2]))) not in results:
        return {}
    gated = bundle[1] == "attention_unet"
    network = _read("unet_configurations.csv", "name")[f"trf{bundle[2]}"]
    split = _FETAL_HEAD_SPLIT if dataset == "fetal_head" else _SHAPES_SPLIT
    if not (
        _follows_protocol(run.settings)
        and run.settings.get("gate") == ("study" if gated else None)
        and run.summary.get("parameters") == network["parameters_with_study_gate" if gated else "parameters"]
        and run.folder.split()["split"].value_counts().to_dict() == split
    ):
        return {}
    scores = {f"published_{ours}": results[key][theirs] for theirs, ours in _OURS_FOR_THEIRS.items()}
    if dataset == "fetal_head":
        scores["corrected_dice"] = scores["published_dice"] * split["test"] / (split["test"] - 1)
    return scores


def published_saturation(run: StudyRun) -> str:
    row = _read("saturation.csv", "dataset")[paper_name(run)]
    return f"{row['saturates_from']} to {row['saturates_to']}"


def paper_name(run: StudyRun) -> str | None:
    """The paper's name for a run's data. Its other sets are not shipped, so a namesake proves nothing."""
    data = run.config.get("data", {})
    name = str(data.get("name"))
    if name.startswith("shapes_") and data.get("synthetic"):
        return name
    return "fetal_head" if name == "hc18_paper" else None


def _follows_protocol(settings: dict[str, Any]) -> bool:
    def matches(value: Any, wanted: Any) -> bool:
        return value in (None, []) or bool(np.all(np.equal(np.array(value, object), wanted)))

    same = all(matches(settings.get(key), wanted) for key, wanted in _PROTOCOL.items())
    return same and settings.get("recipe") == "paper"


@cache
def _read(file: str, *keys: str) -> dict[Any, dict[str, Any]]:
    return dict(pd.read_csv(PUBLISHED / file).set_index(list(keys)).to_dict("index"))
