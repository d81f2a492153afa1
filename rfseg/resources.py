"""Finding the bundles, data set descriptions and published numbers that ship with rfseg."""

from pathlib import Path

from rfseg.errors import RfsegError, did_you_mean

_PACKAGE = Path(__file__).parent
# A wheel carries these folders inside the package; a checkout has them beside it.
_ROOT = _PACKAGE if (_PACKAGE / "bundles").is_dir() else _PACKAGE.parent
BUNDLES = _ROOT / "bundles"
DESCRIPTIONS = _ROOT / "data_manifests"
PUBLISHED = _ROOT / "reports" / "published"
AUTO = "auto"
"""In place of a bundle's name: have one chosen for the data."""


def bundle_names() -> list[str]:
    return sorted(path.stem for path in BUNDLES.glob("*.json") if path.stem != "metadata")


def description_names() -> list[str]:
    return sorted(path.stem for path in DESCRIPTIONS.glob("*.yaml"))


def find_bundle(name_or_path: str | Path) -> Path:
    """The config file at a path, or the shipped bundle of that name."""
    path = Path(name_or_path).expanduser()
    if path.is_file():
        return path
    name = str(name_or_path).removeprefix("bundles/").removesuffix(".json")
    if name in bundle_names():
        return BUNDLES / f"{name}.json"
    raise RfsegError(
        f"'{name_or_path}' is neither a config file nor the name of a bundle. "
        + did_you_mean(path.stem, bundle_names())
    )
