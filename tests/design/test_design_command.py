import json

import pytest
import torch
from monai.bundle import ConfigParser
from typer.testing import CliRunner

from rfseg.cli import app
from rfseg.errors import RfsegError
from rfseg.workflows.config import load_config, settings_of


@pytest.fixture(autouse=True)
def work_in(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def design(arguments):
    result = CliRunner().invoke(app, ["design", *arguments.split(), "--json"], catch_exceptions=False)
    return json.loads(result.stdout)["designs"]


@pytest.mark.parametrize("parameters", ["100000", "100,000", "100_000", "100k", "0.1M", "1e5"])
def test_the_bundle_builds_in_a_bare_parser(parameters, tmp_path):
    (printed,) = design(f"--trf 64 --parameters {parameters} --image_size 96 -o new/mine.json")
    config = load_config("new/mine.json")
    network = ConfigParser(config).get_parsed_content("network_def")
    assert (
        sum(map(torch.numel, network.parameters())) == printed["parameters"] == pytest.approx(1e5, rel=0.02)
    )
    assert (settings_of(config).recipe, settings_of(config).image_size) == ("tuned", (96, 96))
    assert {path.name for path in (tmp_path / "new").iterdir()} == {
        "mine.json",
        "metadata.json",
        "logging.conf",
    }


def test_a_field_in_millimetres_fixes_the_spacing():
    (printed,) = design("--trf 60 --parameters 200k --spatial_dims 3 --spacing 0.7,0.7,3 -o mine.json")
    config = load_config("mine.json")
    assert settings_of(config).spacing == (0.7, 0.7, 3)
    assert printed["trf"] == pytest.approx([60] * 3, rel=0.05)
    network = ConfigParser(config).get_parsed_content("network_def")
    assert network(torch.zeros(2, 1, 17, 16, 5)).shape == (2, 1, 17, 16, 5)


def test_a_family_is_written_whole_or_not_at_all(tmp_path):
    (tmp_path / "design_trf60.json").write_text("{}")
    with pytest.raises(RfsegError, match=r"design_trf60\.json exists"):
        design("--family 30,60 --parameters 80k -o .")
    assert len(list(tmp_path.iterdir())) == 1
    for printed in design("--family 30,60 --parameters 80k -o . --overwrite"):
        assert load_config(printed["path"])["network_def"] == printed["network_def"]


def test_files_that_are_there_are_kept(tmp_path):
    (tmp_path / "metadata.json").write_text("mine")
    first = design("--trf 30 --parameters 80k -o a.json")
    assert design("--trf 30 --parameters 80k -o a.json") == first
    with pytest.raises(RfsegError, match="give --overwrite"):
        design("--trf 60 --parameters 80k -o a.json")
    assert load_config("a.json")["network_def"] == first[0]["network_def"]
    assert (tmp_path / "metadata.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give either one field"),
        ("--trf 50 --family 50,60", "Give either one field"),
        ("--family 50,60", "Name a folder"),
        ("--trf wide", "trf cannot be 'wide'"),
        ("--trf nan", "trf cannot be nan"),
        ("--trf -5", "trf cannot be -5"),
        ("--trf 50,50,50", "3 numbers for 2 axes"),
        ("--trf 50 --parameters 0", "parameters cannot be 0"),
        ("--trf 50 --parameters 1,5M", "parameters cannot be '1,5M'"),
        ("--trf 50 --spatial_dims 4", "spatial_dims cannot be 4"),
        ("--trf 50 --spacing 0", "setting spacing"),
        ("--trf 50 --spacing 1 --image_size 64", "Give one of them"),
        ("--trf 50 -o metadata.json", "cannot be a bundle"),
        ("--trf 50 -o mine.txt", "cannot be a bundle"),
    ],
)
def test_bad_requests_name_their_cause(arguments, message, tmp_path):
    with pytest.raises(RfsegError, match=message):
        design(f"--parameters 80k -o a.json {arguments}")
    assert not list(tmp_path.iterdir())
