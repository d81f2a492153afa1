from pathlib import Path
from unittest.mock import Mock

import pytest
from made_up_studies import TINY, write_study

from rfseg.errors import RfsegError
from rfseg.workflows.study import check_study, checks, study


def test_each_data_set_is_planned_once_and_each_network_tried_once(tmp_path, monkeypatch):
    for name in ("plan_run", "fit_input"):
        monkeypatch.setattr(checks, name, Mock(wraps=getattr(checks, name)))
    bundles = ["unet_trf54", "unet_trf204", "attention_unet_trf54", "attention_unet_trf204"]
    check_study(
        write_study(tmp_path, bundles=bundles, datasets=["shapes_a", "shapes_b"], seeds=list(range(35)))
    )
    assert (checks.plan_run.call_count, checks.fit_input.call_count) == (2, 4)


def test_every_fault_is_listed_before_the_first_run(tmp_path):
    faults = {
        "chanels": {"network_def#chanels": [4]},
        "output channel": {"network_def#out_channels": 5},
        "Cannot build loss": {"loss": {"_target_": "NoSuchLoss"}},
        "Cannot build optimizer": {"optimizer": {"_target_": "torch.optim.SGD", "momentun": 0.9}},
        "gate would do nothing": {"gate": "study", "network_def#gate": None},
        "split differs": {"split_seed": 1},
        "3D": {"network_def#spatial_dims": 3},
    }
    faulty = [{"bundle": "unet_trf204", "name": f"n{n}", **fault} for n, fault in enumerate(faults.values())]
    with pytest.raises(RfsegError, match="7 of 8 runs would fail") as refusal:
        study(write_study(tmp_path, bundles=["unet_trf204", *faulty]))
    for number, cause in enumerate(faults):
        assert cause in str(refusal.value).partition(f"/n{number}-seed0: ")[2].partition("shapes_a/n")[0]
    assert not (tmp_path / "out").exists()


def test_a_cluster_is_judged_by_its_own_resources(tmp_path):
    settings = TINY | {"device": "cuda", "precision": "float16"}
    check_study(write_study(tmp_path, settings=settings, slurm={"gpus": 2}), slurm=True)
    with pytest.raises(RfsegError, match="4 processes cannot share a batch_size of 2"):
        check_study(write_study(tmp_path, settings=settings, slurm={"gpus": 2, "nodes": 2}), slurm=True)


@pytest.mark.parametrize("name", ["loos_small.yaml", "bao_small.yaml"])
def test_the_small_pipelines_pass_their_checks(tmp_path, name):
    check_study(Path(__file__).parents[2] / "pipelines" / name, tmp_path / "out")
    assert not (tmp_path / "out").exists()
