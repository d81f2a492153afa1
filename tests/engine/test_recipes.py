import pytest
import torch
from tiny_runs import tiny_run

from rfseg.engine.recipes import BAO
from rfseg.engine.validator import Validator
from rfseg.workflows.trained import seeded_network


def test_the_loos_protocol_drops_the_rate_stops_early_and_keeps_the_best_weights(tmp_path, monkeypatch):
    losses, weights = iter([3.0, 2.0, 1.0] + [1.0] * 50), []

    def scripted(validator):
        weights.append(validator.evaluator.network.head.weight.detach().cpu().clone())
        return next(losses), 0.01 * len(weights)

    monkeypatch.setattr(Validator, "__call__", scripted)
    run = tiny_run(tmp_path, epochs=None, count=6)
    assert (run.config()["epochs"], run.config()["batch_size"]) == (200, 2)
    assert (run.summary()["best_epoch"], run.summary()["epochs_run"]) == (3, 23)
    assert list(run.history().learning_rate[:12]) == pytest.approx([1e-4] * 7 + [1e-5] * 4 + [1e-6])
    assert torch.load(run.model_file)["head.weight"].equal(weights[2])


def test_the_bao_protocol_is_adam_with_polynomial_decay():
    ours, theirs = (torch.nn.Parameter(torch.ones(3)) for _ in range(2))
    optimizers = [
        BAO.optimizer(torch.nn.ParameterList([ours]), BAO.learning_rate),
        torch.optim.Adam([theirs], 1e-3),
    ]
    schedules = [
        BAO.scheduler(optimizers[0], 9),
        torch.optim.lr_scheduler.PolynomialLR(optimizers[1], 9, 0.9),
    ]
    for step in range(9):
        for weight, optimizer, schedule in zip((ours, theirs), optimizers, schedules, strict=True):
            weight.grad = torch.tensor([1.0, -2.0, step])
            optimizer.step()
            schedule.step()
    torch.testing.assert_close(ours, theirs, atol=1e-6, rtol=0)


def test_a_narrow_network_learns_though_its_last_weights_all_began_negative(tmp_path, monkeypatch):
    def negative_head(parts, seed):
        network = seeded_network(parts, seed)
        network.head.weight.data = -network.head.weight.abs().detach() - 0.2
        return network

    monkeypatch.setattr("rfseg.workflows.plan.seeded_network", negative_head)
    assert tiny_run(tmp_path, recipe="tuned", epochs=1, steps_per_epoch=100).summary()["dice"] > 0.8
