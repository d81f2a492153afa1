"""What a bundle runs when no data is named: a small synthetic set, the same on every machine."""

from typing import Any

from rfseg.settings import Settings

_PLANAR = {"dataset": "shapes_a", "count": 100, "image_size": (64,), "epochs": 3}
_VOLUMETRIC = {
    "dataset": "nuclei",
    "count": 20,
    "image_size": (32,),
    "epochs": 40,
    "batch_size": 2,
    "patch_size": (32,),
    "patches_per_image": 1,
}
_UNPADDED = {
    "dataset": "nuclei",
    "count": 10,
    "image_size": (32,),
    "epochs": 4,
    "batch_size": 1,
    "patches_per_image": 1,
    "learning_rate": 1e-2,
}


def demo_settings(settings: Settings, spatial_dims: int, unpadded: bool) -> Settings:
    """`settings`, with the demo's value for each that the user has left open."""
    demo: dict[str, Any] = _PLANAR if spatial_dims == 2 else _UNPADDED if unpadded else _VOLUMETRIC
    return settings.filled_from(demo)


def demo_notice(bundle: str, spatial_dims: int) -> str:
    full = "shapes_a" if spatial_dims == 2 else "nuclei"
    return (
        "No data was named, so this is the demo: a short run on a small synthetic set.\n"
        f"For the full experiment: rfseg train {bundle} --dataset {full}\n"
        f"For your own scans:      rfseg train {bundle} --dataset_dir FOLDER"
    )
