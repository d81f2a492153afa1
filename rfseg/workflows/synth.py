"""Writing a synthetic data set."""

from pathlib import Path

from rfseg.data.description import Description, read_description
from rfseg.data.synthetic import SYNTHETIC_SETS, write_synthetic
from rfseg.errors import RfsegError, did_you_mean
from rfseg.resources import DESCRIPTIONS, description_names

_COHORT_SIZE = 14  # As in the AmygNet study.


def synth(
    name: str,
    output: str | Path,
    count: int | None = None,
    image_size: int | None = None,
    seed: int = 0,
    image: str | Path | None = None,
    label: str | Path | None = None,
    description: str | Path | None = None,
) -> Path:
    """Write a synthetic set, and return the path of its description, which the `dataset` setting accepts.

    Args:
        name: A set in `SYNTHETIC_SETS`, or "cohort" for subjects made by deforming one labelled volume.
        output: A folder that does not hold a set already.
        count: The number of cases. docs/synthetic.md gives each set's default.
        image_size: The side in pixels, likewise.
        seed: Another seed gives other cases.
        image: The cohort's scan.
        label: Its mask.
        description: A description, by name or path, with the cohort's label names, pairs and unscored labels.
    """
    if name in SYNTHETIC_SETS:
        if image or label or description:
            raise RfsegError(f"image, label and description are for a cohort. Leave them out for {name}.")
        return write_synthetic(name, output, count, image_size, seed)
    if name != "cohort":
        raise RfsegError(
            f"There is no synthetic set '{name}'. {did_you_mean(name, [*SYNTHETIC_SETS, 'cohort'])}"
        )
    if not image or not label:
        raise RfsegError("A cohort is made from one labelled scan. Give both --image and --label.")
    if image_size is not None:
        raise RfsegError("A cohort keeps its scan's grid. Leave out image_size.")
    from rfseg.data.synthetic.cohort import write_cohort

    subjects = _COHORT_SIZE if count is None else count
    return write_cohort(
        Path(image), Path(label), Path(output).expanduser(), subjects, seed, _find(description)
    )


def _find(description: str | Path | None) -> Description:
    if description is None:
        return Description()
    for path in (Path(description).expanduser(), DESCRIPTIONS / f"{description}.yaml"):
        if path.is_file():
            return read_description(path)
    raise RfsegError(
        f"'{description}' is neither a file nor the name of a description. "
        + did_you_mean(str(description), description_names())
    )
