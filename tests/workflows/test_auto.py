import json

import numpy as np
import pytest
from PIL import Image, ImageDraw
from tiny_runs import write_volumes

from rfseg.advice.auto import choices
from rfseg.advice.needs import Need
from rfseg.advice.source import Source
from rfseg.data.synthetic import cached_synthetic
from rfseg.errors import RfsegError
from rfseg.receptive_field import theoretical_field
from rfseg.settings import Settings
from rfseg.workflows.auto import _affordable
from rfseg.workflows.cohort import load_cohort
from rfseg.workflows.config import build_network
from rfseg.workflows.train import train

SHAPES = {"dataset": "shapes_a", "count": 14, "image_size": 32}


def all_choices(data, need, monkeypatch, coarse_dice=0.9, **given):
    """With the classifier's verdicts given, since its own tests cover it."""

    def needs(self, most_pixels=None):
        return [Need("evidence", need, (coarse_dice if most_pixels else 0.9,))] * len(self.preparation.labels)

    monkeypatch.setattr(Source, "needs", needs)
    cohort = load_cohort(str(data), patient="file")
    return choices(Source.of(cohort.subset("train"), list(cohort.labels)), Settings(**given))


def first_choice(*arguments, **given):
    return next(choice for choice in all_choices(*arguments, **given) if choice.usual)


def field_of(choice):
    network = build_network(
        {"network_def": choice.network_def, "in_channels": 1, "out_channels": 1, "gate": None}
    )
    return np.array(theoretical_field(network, choice.settings["patch_size"]).largest)


def write_discs(folder, **style):
    for index in range(4):
        picture = Image.new("L", (384, 256))
        ImageDraw.Draw(picture).circle((150 + 20 * index, 128), 100, **style)
        for name in (f"scan{index}.png", f"scan{index}_mask.png"):
            picture.save(folder / name)
    return folder


def test_a_large_structure_gets_a_coarse_grid_and_twice_its_field(tmp_path, monkeypatch):
    choice = first_choice(write_discs(tmp_path, fill=255), 100, monkeypatch)
    assert choice.settings["image_size"] == [80, 112]
    assert (field_of(choice) * 256 / 80 >= 200).all()
    assert "256x384 to 80x112" in choice.reasons[1]


def test_a_thin_structure_keeps_its_grid_and_trains_on_patches(tmp_path, monkeypatch):
    choice = first_choice(write_discs(tmp_path, outline=255, width=2), 10, monkeypatch)
    assert choice.settings == {"patch_size": [96, 96]}


def test_evidence_that_a_coarse_grid_would_blur_keeps_the_grid(tmp_path, monkeypatch):
    choice = first_choice(write_discs(tmp_path, fill=255), 10, monkeypatch, coarse_dice=0.6)
    assert "image_size" not in choice.settings


@pytest.mark.parametrize(("thickness", "dims"), [(1, 3), (3, 3), (12, 2)])
def test_thick_slices_pool_late_or_are_taken_one_by_one(tmp_path, monkeypatch, thickness, dims):
    choice = first_choice(write_volumes(tmp_path, 4, (1, thickness, 1)), 16, monkeypatch)
    assert choice.network_def["spatial_dims"] == dims == len(field_of(choice))
    assert choice.settings.get("slice_axis") == (1 if dims == 2 else None)
    if thickness == 3:
        assert choice.network_def["strides"][0] == [2, 1, 2]
        assert choice.network_def["kernel_size"][0] == [3, 1, 3]


@pytest.mark.parametrize(("steps", "patch", "width"), [(50, 32, 8), (3000, 64, 8), (70_000, 64, 16)])
def test_a_tight_budget_cuts_the_patch_and_a_loose_one_widens_the_network(steps, patch, width, monkeypatch):
    """`steps` is what the budget buys of the cheapest choice."""
    options = all_choices(cached_synthetic("nuclei", 4), 58, monkeypatch)
    choice = _affordable(next(options), options, steps)
    assert (choice.settings["patch_size"], choice.network_def["channels"][0]) == ([patch] * 3, width)
    assert any("cut to 32x32x32" in reason for reason in choice.reasons) == (patch == 32)


def test_auto_learns_saves_a_bundle_that_repeats_it_and_does_not_choose_twice(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("rfseg.advice.learner._STEPS", 60)
    monkeypatch.setattr("rfseg.workflows.auto._time", lambda *_: (0.5, 0.4))
    run = train("auto", **SHAPES, minutes=0.5)
    assert (run.config()["epochs"], run.config()["steps_per_epoch"]) == (2, 26)
    assert run.summary()["dice"] > 0.9
    assert json.loads(run.bundle_file.read_text())["_desc_"] == run.config()["reasons"]
    assert train(run.bundle_file, output_dir="again").metrics().equals(run.metrics())

    saved = run.bundle_file.read_text()
    with pytest.raises(RfsegError, match="differs in: minutes"):
        train("auto", **SHAPES, minutes=0.2, output_dir=run.path)
    monkeypatch.delattr("rfseg.workflows.auto._choose")
    assert train("auto", **SHAPES, minutes=0.5).path == run.path
    assert run.bundle_file.read_text() == saved


def test_a_budget_that_holds_no_step_is_refused(monkeypatch):
    monkeypatch.setattr(Source, "needs", lambda _: [Need("evidence", 10, (0.9,))])
    with pytest.raises(RfsegError, match="do not cover one step"):
        train("auto", **SHAPES, minutes=1e-6)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "auto needs data"),
        (SHAPES | {"minutes": "soon"}, "minutes cannot be 'soon'"),
        (SHAPES | {"minutes": True}, "minutes cannot be"),
        (SHAPES | {"minutes": 1, "epochs": 3}, "either it or them"),
        (SHAPES | {"recipe": "paper"}, "tuned recipe"),
        (SHAPES | {"minute": 1}, "Did you mean 'minutes'"),
    ],
)
def test_refusals(settings, message):
    with pytest.raises(RfsegError, match=message):
        train("auto", **settings)
