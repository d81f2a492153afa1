import numpy as np
import pytest
import torch
from monai.data import DataLoader, MetaTensor
from monai.engines import SupervisedEvaluator
from monai.networks import one_hot

from rfseg.data.preparation import plan_preparation
from rfseg.data.prepared import prepare_cases
from rfseg.engine.field_handlers import ErfRate, ObjectRate
from rfseg.networks import UNet
from rfseg.receptive_field import erf_rate
from rfseg.workflows.cohort import load_cohort


@pytest.mark.parametrize("decollate", [True, False])
@pytest.mark.parametrize("as_one_hot", [True, False])
def test_the_handlers_work_in_a_plain_monai_evaluator(decollate, as_one_hot):
    torch.manual_seed(0)
    network = torch.nn.Sequential(
        torch.nn.Conv2d(1, 4, 9, padding=4), torch.nn.Tanh(), torch.nn.Conv2d(4, 2, 1)
    )
    images, labels = torch.randn(3, 1, 16, 16), torch.zeros(3, 1, 16, 16)
    labels[0, 0, 2:5, 3:9] = labels[1, 0, 0, 0] = labels[1, 0, 9, 9] = 1
    pairs = zip(images, one_hot(labels, 2) if as_one_hot else labels, strict=True)
    loader = DataLoader(
        [{"image": MetaTensor(image), "label": MetaTensor(label)} for image, label in pairs], batch_size=2
    )
    evaluator = SupervisedEvaluator(
        "cpu",
        loader,
        network,
        key_val_metric={"erf": ErfRate()},
        val_handlers=[ObjectRate()],
        decollate=decollate,
    )
    evaluator.run()
    (gradient,) = torch.autograd.grad(network(images.requires_grad_())[:, 1, 8, 8].sum(), images)
    rates = [erf_rate(box / box.max()) for box in gradient[:, 0, 4:13, 4:13].abs()]
    assert evaluator.state.metrics["erf"] == pytest.approx(np.mean(rates), rel=1e-4)
    assert evaluator.state.metrics["object_rate"] == pytest.approx((18 + 100) / 2 / 81)


def test_fetal_head_object_rates_are_the_published_ones(real_data):
    test = load_cohort("hc18_paper", real_data / "hc18").subset("test")
    cases = prepare_cases(test, plan_preparation(test, [255], 2, "range", image_size=(576,)))
    for depth, kernel, expected in ((4, 3, 4.01), (3, 2, 66.95)):
        handler = ObjectRate(network=UNet(channels=[1] * (depth + 1), kernel_size=kernel))
        for case in cases:
            handler.update((case.image(), case.label()))
        print(handler.compute())
        assert handler.compute() == pytest.approx(expected, rel=0.005)
