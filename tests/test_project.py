import runpy
import subprocess
import sys

from rfseg.resources import BUNDLES, bundle_names
from rfseg.settings import Settings
from rfseg.tables import read_table, write_table

ROOT = BUNDLES.parent


def test_the_bundles_are_those_that_the_table_generates():
    generated = runpy.run_path(str(BUNDLES / "generate.py"))["shipped_bundles"]()
    assert generated == {f"{name}.json": (BUNDLES / f"{name}.json").read_text() for name in bundle_names()}
    assert len(generated) == 24


def test_help_imports_nothing_slow():
    code = "import sys, rfseg.cli; print(*{'torch', 'numpy', 'pandas', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_the_manual_has_every_setting():
    page = (ROOT / "docs" / "training.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name}`" not in page] == []


def test_names_stay_text_in_tables(tmp_path):
    names = ["=1+1", "'=1+1", "@x", "-5", "007", "NA", "it's", 'a,"b"']
    write_table(tmp_path / "table.csv", [{"case": name, "dice": -1.0} for name in names], ["case", "dice"])
    assert "\n'=1+1,-1.0\n" in (tmp_path / "table.csv").read_text()
    assert list(read_table(tmp_path / "table.csv").case) == names
