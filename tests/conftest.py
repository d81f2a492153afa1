import logging
import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", max_examples=25, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RFSEG_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public scans that `RFSEG_TEST_DATA` names."""
    folder = os.environ.get("RFSEG_TEST_DATA")
    if not folder:
        pytest.skip("RFSEG_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def shapes_run(tmp_path_factory, private_cache):
    """A finished 2D run that has learnt its task. Do not change it."""
    from tiny_runs import tiny_run

    return tiny_run(tmp_path_factory.mktemp("shapes") / "run", epochs=12, learning_rate=0.03)


@pytest.fixture(scope="session")
def balls_run(tmp_path_factory, private_cache):
    """A finished 3D run that has learnt its task, with its scans in `../data`. Do not change it."""
    from tiny_runs import volume_run, write_volumes

    folder = tmp_path_factory.mktemp("balls")
    return volume_run(folder / "run", write_volumes(folder / "data"), remove_isolated=True)


@pytest.fixture(autouse=True)
def logging_as_found(monkeypatch):
    """A command points the log at a stream that closes with its test."""
    monkeypatch.setattr(logging.getLogger("rfseg"), "handlers", [])
