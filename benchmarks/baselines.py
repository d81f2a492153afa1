"""What rfseg is measured against: the same network, data and loss, in plain PyTorch and in stock MONAI."""

import itertools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from monai import data, handlers, transforms
from monai.engines import SupervisedEvaluator, SupervisedTrainer
from torch import nn
from torch.nn import functional
from torch.utils.data import DataLoader, Dataset, RandomSampler

from benchmarks.clocks import TrainingClock
from rfseg.data.prepared import PreparedCase, prepare_cases
from rfseg.engine.windows import cut, grown
from rfseg.workflows.config import build_network
from rfseg.workflows.plan import Plan

TILE = 105
_GPU_WORKERS = 4


def steps_per_epoch(plan: Plan) -> int:
    assert plan.settings.patches_per_image and plan.settings.batch_size
    return math.ceil(len(plan.training) * plan.settings.patches_per_image / plan.settings.batch_size)


def train_plain(plan: Plan, folder: Path, clock: TrainingClock) -> None:
    """Eager, in the default precision and layout, with the loss read back at each step."""
    device, loss = plan.execution.device, plan.recipe.loss(plan.out_channels)
    network, optimizer = _network_and_optimizer(plan)
    training, validation = _loaders(plan, DataLoader, [_Files(cases, plan) for cases in _cases(plan)])

    def loss_of(images: torch.Tensor, classes: torch.Tensor) -> torch.Tensor:
        return loss(network(images.to(device, non_blocking=True)), classes.to(device, non_blocking=True))

    best = math.inf
    while True:
        network.train()
        for batch in training:
            optimizer.zero_grad()
            value = loss_of(*batch)
            value.backward()
            optimizer.step()
            value.item()
            clock.step()
        network.eval()
        with torch.no_grad():
            total = sum(loss_of(*batch).item() for batch in validation)
        if total < best:
            best = total
            torch.save(network.state_dict(), folder / "model.pt")
        clock.epoch()


def train_stock_monai(plan: Plan, folder: Path, clock: TrainingClock) -> None:
    """As MONAI's tutorials train a 2D network with one label, with AMP on a GPU."""
    device, keys = plan.execution.device, ("image", "label")
    network, optimizer = _network_and_optimizer(plan)
    load = transforms.Compose(
        [transforms.LoadImaged(keys), transforms.SqueezeDimd(keys, update_meta=False)]  # a stack of one image
    )
    sets = [
        data.CacheDataset(
            [{"image": c.image_file, "label": c.label_file} for c in cases], load, progress=False
        )
        for cases in _cases(plan)
    ]
    training, validation = _loaders(plan, data.DataLoader, sets)
    shared: dict[str, Any] = {"amp": device.type == "cuda", "non_blocking": True}
    evaluator = SupervisedEvaluator(
        device,
        validation,
        network,
        postprocessing=transforms.AsDiscreted("pred", threshold=0.0),
        key_val_metric={"dice": handlers.MeanDice(output_transform=handlers.from_engine(["pred", "label"]))},
        val_handlers=[handlers.CheckpointSaver(str(folder), {"network": network}, save_key_metric=True)],
        **shared,
    )
    SupervisedTrainer(
        device,
        clock.repeats + 1,
        training,
        network,
        optimizer,
        plan.recipe.loss(plan.out_channels),
        train_handlers=[handlers.ValidationHandler(1, evaluator), clock],
        optim_set_to_none=True,
        **shared,
    ).run()


def in_papers_order(network: nn.Module) -> nn.Module:
    """An AmygNet for evaluation that still crops after its plain convolutions, as in training."""
    for part in network.eval().modules():
        if hasattr(part, "crop_first"):
            part.training = True  # not `train()`, which would reach its batch norms
    return network


def tile_corners(shape: Sequence[int], margin: int) -> list[tuple[int, ...]]:
    return list(itertools.product(*(range(0, side, TILE - 2 * margin) for side in shape)))


@torch.no_grad()
def plain_tiles(network: nn.Module, image: torch.Tensor, margin: int, device: str) -> torch.Tensor:
    """An unpadded network's logits for `(1, channels, *shape)`, one tile at a time."""
    shape, stride = image.shape[2:], TILE - 2 * margin
    padding = [edge for side in reversed(shape) for edge in (margin, margin + -side % stride)]
    padded, logits = functional.pad(image.to(device), padding), None
    for corner in tile_corners(shape, margin):
        part = network(cut(padded, corner, [TILE] * len(corner)))
        if logits is None:
            logits = part.new_empty(*part.shape[:2], *(side - 2 * margin for side in padded.shape[2:]))
        logits[..., *(slice(at, at + stride) for at in corner)] = part
    assert logits is not None
    return cut(logits, [0] * len(shape), shape)


class _Files(Dataset):
    """Reads a prepared case at each draw: the whole image, or a random patch for an unpadded network."""

    def __init__(self, cases: Sequence[PreparedCase], plan: Plan) -> None:
        self.files = [(case.image_file, case.label_file) for case in cases]
        self.patch, self.margin = plan.inference.patch, plan.inference.margin

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> tuple[torch.Tensor, torch.Tensor]:
        image, classes = (torch.from_numpy(np.load(file))[0] for file in self.files[index])
        if not any(self.margin):
            return image, classes
        labelled = grown(self.patch, self.margin, -1)
        corner = [int(torch.randint(room + 1, ())) for room in np.subtract(image.shape[1:], labelled)]
        return cut(image, np.subtract(corner, self.margin).tolist(), self.patch), cut(
            classes, corner, labelled
        )


def _cases(plan: Plan) -> list[list[PreparedCase]]:
    return [plan.training, prepare_cases(plan.cohort.subset("val"), plan.preparation)]


def _network_and_optimizer(plan: Plan) -> tuple[nn.Module, torch.optim.Optimizer]:
    torch.backends.cudnn.benchmark = True
    network = build_network(plan.parts.flattened()).to(plan.execution.device)
    assert plan.settings.learning_rate
    return network, torch.optim.Adam(network.parameters(), plan.settings.learning_rate)


def _loaders(plan: Plan, loader: type[DataLoader], sets: Sequence[Any]) -> tuple[DataLoader, DataLoader]:
    """Workers help only where the network leaves the processor free."""
    batch, on_gpu = plan.settings.batch_size, plan.execution.device.type == "cuda"
    assert batch
    options: dict[str, Any] = {"batch_size": batch}
    if on_gpu:
        options |= {"num_workers": _GPU_WORKERS, "persistent_workers": True, "pin_memory": True}
    draws = RandomSampler(sets[0], num_samples=steps_per_epoch(plan) * batch)
    return loader(sets[0], sampler=draws, **options), loader(sets[1], **options)
