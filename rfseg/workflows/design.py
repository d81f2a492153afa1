"""Writing runnable bundles that have a chosen receptive field and size."""

from collections.abc import Sequence
from pathlib import Path

from rfseg.advice.design import Design, PerAxis, design_family, design_network
from rfseg.bundle_file import bundle_text, check_bundle_target, write_bundle
from rfseg.errors import RfsegError
from rfseg.settings import per_axis, read_settings


def design(
    output: str | Path,
    parameters: int,
    trf: PerAxis | None = None,
    family: Sequence[float] | None = None,
    spatial_dims: int = 2,
    spacing: PerAxis | str | None = None,
    image_size: int | Sequence[int] | str | None = None,
    overwrite: bool = False,
) -> dict[Path, Design]:
    """Design the cheapest U-Net for a field and a size, write its bundle, and return each design by its path.

    Args:
        output: A JSON file or, for a family, a folder.
        parameters: The budget of trainable numbers.
        trf: The largest field over output pixels: one for all axes, or one for each.
        family: Instead of `trf`, several fields: a bundle is written for each, all of one size.
        spatial_dims: 2 or 3.
        spacing: Millimetres per pixel, in RAS order for volumes. Fields are then in mm, and the bundle
            resamples its data to this spacing.
        image_size: The size that the bundle resizes images to. Fields are then in pixels of that grid.
            With neither this nor `spacing`, they are in pixels of the data's own grid.
        overwrite: Whether to replace a different file of the same name.
    """
    if (trf is None) == (not family):
        raise RfsegError("Give either one field, as in --trf 100, or a series, as in --family 50,100,200.")
    settings = read_settings({"spacing": spacing, "image_size": image_size})
    if settings.spacing and settings.image_size:
        raise RfsegError("spacing and image_size both set the grid that the field lies on. Give one of them.")
    output = Path(output).expanduser()
    if trf is not None:
        designs = {output: design_network(trf, parameters, spatial_dims, settings.spacing)}
    elif family and output.suffix.lower() != ".json":
        unit = "mm" if settings.spacing else ""
        paths = [output / f"design_trf{field:g}{unit}.json" for field in family]
        designs = dict(
            zip(paths, design_family(family, parameters, spatial_dims, settings.spacing), strict=True)
        )
    else:
        raise RfsegError(f"A family is several bundles. Name a folder for them instead of {output}.")

    given = settings.model_dump(include={"spacing", "image_size"}, exclude_none=True)
    grid = {name: per_axis(name, values, spatial_dims) for name, values in given.items()}
    texts = {path: bundle_text(found.network_def, recipe="tuned", **grid) for path, found in designs.items()}
    for path, text in texts.items():  # All of a family, or none.
        check_bundle_target(path, text, overwrite)
    for path, text in texts.items():
        write_bundle(path, text, overwrite)
    return designs
