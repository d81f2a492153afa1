"""Writing a synthetic data set."""

from pathlib import Path

from rfseg.data.synthetic import write_synthetic


def synth(
    name: str, output: str | Path, count: int | None = None, image_size: int | None = None, seed: int = 0
) -> Path:
    """Write a synthetic set, and return the path of its description, which `dataset` accepts."""
    return write_synthetic(name, output, count, image_size, seed)
