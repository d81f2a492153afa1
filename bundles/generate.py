"""Write the shipped bundles from the published configurations: `python bundles/generate.py`."""

import csv
from pathlib import Path

from rfseg.bundle_file import bundle_text, unet_definition

FOLDER = Path(__file__).parent
CONFIGURATIONS = FOLDER.parent / "reports" / "published" / "unet_configurations.csv"


def shipped_bundles() -> dict[str, str]:
    """The text of each bundle, by file name."""
    bundles = {}
    for row in csv.DictReader(CONFIGURATIONS.read_text().splitlines()):
        network = unet_definition(2, [int(width) for width in row["channels"].split()], int(row["kernel"]))
        for prefix, gate in (("unet", None), ("attention_unet", "oktay")):
            bundles[f"{prefix}_{row['name']}.json"] = bundle_text(network, recipe="paper", gate=gate)
    return bundles


if __name__ == "__main__":
    for name, text in shipped_bundles().items():
        (FOLDER / name).write_text(text)
