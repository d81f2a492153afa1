"""One run shared by the processes that `torchrun` starts. With a single process, all of this does nothing."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import ignite.distributed
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from rfseg.errors import RfsegError

Result = TypeVar("Result")


def size() -> int:
    return int(os.environ.get("WORLD_SIZE", 1)) if "LOCAL_RANK" in os.environ else 1


def rank() -> int:
    return int(os.environ["RANK"]) if size() > 1 else 0


def local_rank() -> int | None:
    """Which of its machine's GPUs this process takes, if it is one of several."""
    return int(os.environ["LOCAL_RANK"]) if size() > 1 else None


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    if size() == 1:
        yield
        return
    if device.type == "cuda":
        torch.cuda.set_device(device)
    dist.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield
    dist.barrier()
    dist.destroy_process_group()
    ignite.distributed.sync()  # or its metrics would still wait for the other processes


def from_first(work: Callable[[], Result]) -> Result:
    """Do `work` in the first process alone, and give its result, or its refusal, to all."""
    if size() == 1:
        return work()
    outcome: list[Any] = [None]
    if rank() == 0:
        try:
            outcome = [work()]
        except RfsegError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], RfsegError):
        raise outcome[0]
    return outcome[0]


def summed(values: torch.Tensor) -> torch.Tensor:
    if size() > 1:
        dist.all_reduce(values)
    return values


def shared(network: nn.Module) -> nn.Module:
    """The network, with its gradients averaged over the processes."""
    # Only the first output is trained, so the heads of deep supervision get no gradient.
    foreign = not type(network).__module__.startswith("rfseg.")
    return DistributedDataParallel(network, find_unused_parameters=foreign) if size() > 1 else network


def align_buffers(network: nn.Module) -> None:
    """Give every process the first one's batch-norm statistics, which are those that get saved."""
    for buffer in network.buffers() if size() > 1 else ():
        dist.broadcast(buffer, 0)
