import csv
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.data.dataset import open_dataset
from rfseg.data.synthetic import SYNTHETIC_SETS, cached_synthetic, sets, write_synthetic
from rfseg.data.synthetic.vessels import draw_vessels
from rfseg.errors import RfsegError
from rfseg.workflows.synth import synth


def contents(folder, pattern="*/*"):
    return {path.relative_to(folder): path.read_bytes() for path in folder.glob(pattern)}


def test_the_command_writes_images_masks_and_a_manifest(tmp_path):
    options = ["-o", str(tmp_path), "--count", "3", "--image_size", "48", "--seed", "2"]
    assert CliRunner().invoke(app, ["synth", "shapes_b", *options]).exit_code == 0
    assert {path.name for path in tmp_path.iterdir()} == {"images", "labels", "manifest.csv", "dataset.yaml"}
    rows = list(csv.DictReader((tmp_path / "manifest.csv").read_text().splitlines()))
    assert len({row["patient"] for row in rows}) == 3
    assert Image.open(tmp_path / rows[0]["image"]).size == (48, 48)
    assert np.unique(Image.open(tmp_path / rows[0]["label"])).tolist() == [0, 1]


@pytest.mark.parametrize("name", SYNTHETIC_SETS)
def test_every_set_loads_as_a_synthetic_data_set(name, tmp_path):
    dataset = open_dataset(write_synthetic(name, tmp_path, 2, 32))
    assert dataset.description.synthetic
    assert dataset.description.name == name
    assert len(dataset.cases) == 2 and not dataset.problems


def test_a_case_depends_on_the_seed_and_its_index_alone(tmp_path):
    few, more, other = (
        contents(write_synthetic("shapes_a", tmp_path / f"{count}-{seed}", count, 48, seed).parent)
        for count, seed in ((2, 0), (4, 0), (2, 1))
    )
    assert few.items() < more.items()
    assert not set(other.values()) & set(more.values())


def test_vessels_are_thin_bright_and_not_all_that_is_bright():
    image, mask = draw_vessels(192, np.random.default_rng(0))
    assert ndimage.binary_erosion(mask, np.ones((3, 3))).sum() < 0.2 * mask.sum()
    assert image[mask == 1].mean() > image[mask == 0].mean() + 50
    stubs = (ndimage.uniform_filter(image, 2) > 170) & ~ndimage.binary_dilation(mask, iterations=2)
    assert stubs.sum() > 0.05 * mask.sum()


def test_nothing_is_overwritten(tmp_path):
    (tmp_path / "manifest.csv").write_text("mine")
    with pytest.raises(RfsegError, match=r"already holds manifest\.csv"):
        synth("shapes_a", tmp_path, 1, 32)
    assert list(contents(tmp_path, "*").values()) == [b"mine"]


def test_an_interrupted_set_leaves_nothing(tmp_path, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(Image.Image, "save", interrupt)
    with pytest.raises(KeyboardInterrupt):
        write_synthetic("shapes_a", tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("shapes_a_contours", {}, "Did you mean 'shapes_a_contour'"),
        ("shapes_a", {"count": 0}, "count cannot be 0"),
        ("shapes_a", {"seed": -1}, "seed cannot be -1"),
        ("shapes_a", {"image_size": 100_000}, "from 16 to 4,096"),
        ("nuclei", {"image_size": 576}, "from 32 to 256"),
        ("nuclei", {"image": "t1.nii"}, "for a cohort"),
        ("cohort", {"image": "t1.nii"}, "both --image and --label"),
        ("cohort", {"image": "a.nii", "label": "b.nii", "image_size": 64}, "keeps its scan's grid"),
        ("cohort", {"image": "a.nii", "label": "b.nii", "description": "amygdla"}, "Did you mean 'amygdala'"),
    ],
)
def test_bad_requests_name_their_cause(name, options, message, tmp_path):
    with pytest.raises(RfsegError, match=message):
        synth(name, tmp_path / "set", **options)
    assert not (tmp_path / "set").exists()


def test_the_cache_draws_a_set_once_for_callers_that_start_together(monkeypatch):
    calls, write = [], sets.write_set
    monkeypatch.setattr(sets, "write_set", lambda *arguments: calls.append(1) or write(*arguments))
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: cached_synthetic("shapes_a", 5, 32, seed=7), range(4)))
    assert (len(paths), len(calls)) == (1, 1)
    assert cached_synthetic("shapes_a", 5, 32, seed=8) not in paths


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_bytes(b"")])
def test_a_damaged_cache_is_drawn_again(damage):
    folder = cached_synthetic("shapes_b", 3, 32).parent
    whole = contents(folder)
    damage(folder / next(iter(whole)))
    assert contents(cached_synthetic("shapes_b", 3, 32).parent) == whole


def test_a_changed_generator_gets_a_cache_of_its_own(tmp_path, monkeypatch):
    monkeypatch.setattr(sets, "__file__", str(tmp_path / "sets.py"))
    paths = set()
    for source in ("before", "after"):
        (tmp_path / "shapes.py").write_text(source)
        paths.add(cached_synthetic("shapes_a", 1, 32))
    assert len(paths) == 2
