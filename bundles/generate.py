"""Write the shipped bundles from the published configurations: `python bundles/generate.py`."""

import csv
from pathlib import Path

from rfseg.bundle_file import bundle_text, unet_definition

FOLDER = Path(__file__).parent
CONFIGURATIONS = FOLDER.parent / "reports" / "published" / "unet_configurations.csv"
AMYGNETS = {"amygnet": ["normal", "dilated"], "amygnet_normal": ["normal"], "amygnet_dilated": ["dilated"]}


def shipped_bundles() -> dict[str, str]:
    """The text of each bundle, by file name."""
    bundles = {}
    for row in csv.DictReader(CONFIGURATIONS.read_text().splitlines()):
        network = unet_definition(2, [int(width) for width in row["channels"].split()], int(row["kernel"]))
        for prefix, gate in (("unet", None), ("attention_unet", "oktay")):
            bundles[f"{prefix}_{row['name']}.json"] = bundle_text(network, recipe="paper", gate=gate)
    for name, branches in AMYGNETS.items():
        network = {
            "_target_": "rfseg.networks.AmygNet",
            "in_channels": "@in_channels",
            "out_channels": "@out_channels",
            "branches": branches,
            "widths": [30, 30, 40, 40, 40, 40, 50, 50, 50],
            "dilations": [2, 4, 2, 8, 2, 4, 2, 1],
            "crop_first": "$@recipe == 'tuned'",
        }
        bundles[f"{name}.json"] = bundle_text(network, recipe="paper", out_channels=11)
    bundles["unet3d.json"] = bundle_text(unet_definition(3, [16, 24, 48, 96], 3), recipe="tuned")
    return bundles


if __name__ == "__main__":
    for name, text in shipped_bundles().items():
        (FOLDER / name).write_text(text)
