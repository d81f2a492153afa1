import ast
import inspect
import re
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

import rfseg
from rfseg.cli import app
from rfseg.resources import BUNDLES

PAGE = (BUNDLES.parent / "docs" / "python.md").read_text()


def test_every_command_is_a_documented_and_typed_function():
    commands = [command.callback.__name__ for command in app.registered_commands]
    assert {"train", "predict", "score", "export"} <= set(commands)
    for name in commands:
        function = getattr(rfseg, name)
        assert function.__doc__ and f"`rfseg.{name}(" in PAGE
        assert set(function.__annotations__) == {*inspect.signature(function).parameters, "return"}
    assert not hasattr(rfseg, "trian")


def test_type_checkers_see_the_same_names():
    stub = ast.parse(Path(rfseg.__file__).with_suffix(".pyi").read_text())
    imports = [line for line in stub.body if isinstance(line, ast.ImportFrom)]
    typed = {
        name.asname: getattr(import_module(line.module), name.name) for line in imports for name in line.names
    }
    assert typed == {name: getattr(rfseg, name) for name in rfseg.__all__}
    assert set(typed) <= set(dir(rfseg))


def test_importing_rfseg_imports_nothing_slow():
    code = "import sys, rfseg; rfseg.RfsegError; print(*{'torch', 'numpy', 'monai'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_tutorial_goes_from_a_folder_to_a_report(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # MONAI's workflows change both for the whole process.
    monkeypatch.setattr("monai.bundle.workflows._apply_logging_file", lambda file: None)
    monkeypatch.setattr(sys, "path", list(sys.path))
    names = {}
    for block in re.finditer(r"```python\n(.*?)```", PAGE, re.DOTALL):
        lines_before = "\n" * PAGE.count("\n", 0, block.start(1))
        exec(compile(lines_before + block[1], "docs/python.md", "exec"), names)

    assert names["summary"]["dice"] > 0.8
    assert "<table" in names["page"].read_text()
    metrics = names["evaluator"].state.metrics
    assert metrics["val_dice"] == pytest.approx(names["summary"]["dice"], abs=0.01)
    assert 0 < metrics["erf_rate"] <= 2 and metrics["object_rate"] > 0
    assert (names["shifted"].dice, names["shifted"].hd95, names["shifted"].unit) == (0.75, 3.0, "mm")
    assert rfseg.score("bundle_masks", "masks", "agreement.csv")["dice"] == 1
