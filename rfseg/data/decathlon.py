"""The `dataset.json` of the Medical Segmentation Decathlon and of nnU-Net."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rfseg.data.cases import Case, Dataset, words
from rfseg.data.description import Description, Modality
from rfseg.data.layouts import pair_by_names
from rfseg.data.names import stem
from rfseg.errors import RfsegError
from rfseg.files import read_json

_MODALITIES: dict[Modality, set[str]] = {
    "ct": {"ct", "cta", "cbct"},
    "mri": {"mr", "mri", "t", "flair", "adc", "dwi"},
    "ultrasound": {"us", "ultrasound"},
}


def open_decathlon(path: Path, scans: Sequence[Path]) -> Dataset:
    """The cases beside a `dataset.json`, with its label names and modality."""
    root = path.parent
    try:
        content = read_json(path)
        description = _describe(content, root.name)
        listed = [(root / pair["image"], root / pair["label"]) for pair in content.get("training", [])]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = " ".join(str(error).split())[:200]
        raise RfsegError(
            f"{path} is not as the Decathlon or nnU-Net write it ({cause}). Correct it."
        ) from None
    if not (root / "labelsTs").is_dir():
        scans = [scan for scan in scans if scan.parent != root / "imagesTs"]
    if not listed:
        return replace(pair_by_names(root, scans), name=description.name, description=description)
    # The first nnU-Net lists each image without its channel numbers.
    channels = defaultdict(list)
    for scan in sorted(scans):
        channels[scan.with_name(re.sub(r"_\d{4}(?=\.[^_]*$)", "", scan.name))].append(scan)
    present = set(scans)
    cases = [
        Case(stem(image), (image,) if image in present else tuple(channels.get(image, [image])), (label,))
        for image, label in listed
    ]
    unpaired = sorted(present - {file for case in cases for file in (*case.images, *case.labels)})
    return Dataset(description.name, cases, description, unpaired=unpaired)


def _describe(content: dict[str, Any], name: str) -> Description:
    channels = content.get("channel_names") or content.get("modality") or {}
    said = {word for channel in channels.values() for word in words(channel)}
    modalities = [modality for modality, known in _MODALITIES.items() if known & said]
    return Description(
        name=str(content.get("name") or name),
        source=str(content.get("reference", "")).strip(),
        licence=str(content.get("licence", "")),
        labels=_labels(content.get("labels", {})),
        modality=modalities[0] if len(modalities) == 1 else None,
    )


def _labels(listed: dict[str, Any]) -> dict[int, str]:
    """The Decathlon maps values to names. nnU-Net maps names to values, or to regions of several values."""
    if all(key.isdecimal() and isinstance(name, str) for key, name in listed.items()):
        return {int(value): name for value, name in listed.items() if int(value)}
    if "ignore" in listed:
        raise ValueError("it has an 'ignore' label, and rfseg cannot train on partly labelled scans")
    regions = {name: values if isinstance(values, list) else [values] for name, values in listed.items()}
    labels: dict[int, str] = {}
    for name, values in sorted(regions.items(), key=lambda region: -len(region[1])):
        labels |= {int(value): name if len(values) == 1 else f"{name} ({value})" for value in values}
    return {value: name for value, name in labels.items() if value}
