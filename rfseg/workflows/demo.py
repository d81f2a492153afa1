"""What a bundle runs when no data is named: a small synthetic set, the same on every machine."""

from collections.abc import Sequence
from typing import Any

from rfseg.engine.windows import grown
from rfseg.settings import Settings, per_axis

_PLANAR = {"dataset": "shapes_a", "count": 100, "image_size": (64,), "epochs": 3}
_VOLUMETRIC = {
    "dataset": "nuclei",
    "count": 20,
    "image_size": (32,),
    "epochs": 20,
    "batch_size": 2,
    "patches_per_image": 1,
}
_UNPADDED = {
    "dataset": "bricks",
    "count": 20,
    "image_size": (12,),
    "epochs": 4,
    "batch_size": 1,
    "patches_per_image": 1,
    "learning_rate": 1e-2,
}


def demo_settings(settings: Settings, margin: Sequence[int]) -> Settings:
    """`settings`, with the demo's value for each that the user has left open."""
    if len(margin) == 2:
        return settings.filled_from(_PLANAR)
    demo: dict[str, Any] = _UNPADDED if any(margin) else _VOLUMETRIC
    whole = per_axis("image_size", settings.image_size or demo["image_size"], len(margin))
    return settings.filled_from(demo | {"patch_size": grown(whole, margin)})


def demo_notice(bundle: str, spatial_dims: int) -> str:
    full = "shapes_a" if spatial_dims == 2 else "nuclei"
    return (
        "No data was named, so this is the demo: a short run on a small synthetic set.\n"
        f"For the full experiment: rfseg train {bundle} --dataset {full}\n"
        f"For your own scans:      rfseg train {bundle} --dataset_dir FOLDER"
    )
