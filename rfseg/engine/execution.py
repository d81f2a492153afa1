"""Where and how a network runs: the device, the precision and the memory layout."""

import platform
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from torch import nn

from rfseg.engine import ranks
from rfseg.engine.convolutions import fastest_convolutions
from rfseg.engine.probe import logits_of
from rfseg.errors import RfsegError

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}
_KNOWN_CODE = ("torch.", "monai.", "rfseg.")


@dataclass(frozen=True)
class Execution:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto") -> "Execution":
        """The fastest that this machine does well, wherever a setting says "auto"."""
        chosen = _choose_device(device)
        if precision == "float16" and chosen.type != "cuda":
            raise RfsegError("precision float16 needs a CUDA device. Use auto, float32 or bfloat16.")
        return cls(chosen, _fastest_precision(chosen) if precision == "auto" else precision)

    def place(self, network: nn.Module) -> nn.Module:
        """Move a network to the device, in place, with its weights channels-last where that is safe."""
        network.to(self.device)
        # Other code may call `view` on its activations, which fails in that layout.
        if all(type(part).__module__.startswith(_KNOWN_CODE) for part in network.modules()):
            for weight in (weight for weight in network.parameters() if weight.ndim in _CHANNELS_LAST):
                weight.data = weight.data.to(memory_format=_CHANNELS_LAST[weight.ndim])
        return network

    def forward(self, images: torch.Tensor, network: nn.Module) -> torch.Tensor:
        """A network's logits, in float32 whatever the precision of its layers."""
        reduced = self.precision != "float32"
        with (
            torch.autocast(self.device.type, getattr(torch, self.precision) if reduced else None, reduced),
            fastest_convolutions(network, images) if images.is_cpu and not reduced else nullcontext(),
        ):
            logits = logits_of(network(images))
        return logits.float().contiguous()

    def free_memory(self) -> int:
        """The bytes that new tensors on the device can take."""
        if self.device.type != "cuda":
            return int(psutil.virtual_memory().available)
        held = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return int(torch.cuda.mem_get_info(self.device)[0] + held)

    def hardware(self) -> dict[str, Any]:
        on_gpu = self.device.type == "cuda"
        return {
            "device": torch.cuda.get_device_name(self.device) if on_gpu else "cpu",
            "processor": _processor_name(),
            "threads": torch.get_num_threads(),
        }


@contextmanager
def explaining_out_of_memory(remedy: str) -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # The CPU's allocator raises a plain RuntimeError.
        if isinstance(error, MemoryError | torch.OutOfMemoryError) or "can't allocate memory" in str(error):
            raise RfsegError(f"Out of memory. {remedy}") from error
        raise


def _choose_device(name: str) -> torch.device:
    gpus = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    present = ["cpu", *(["cuda"] if gpus else []), *gpus]
    if name == "auto":
        name = "cuda" if gpus else "cpu"
    if name == "cuda" and ranks.local_rank() is not None:
        name = f"cuda:{ranks.local_rank()}"
    if name not in present:
        raise RfsegError(
            f"There is no device '{name}' here. Set device to one of: auto, {', '.join(present)}."
        )
    return torch.device(name)


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        generation = torch.cuda.get_device_capability(device)[0]
        return "bfloat16" if generation >= 8 else "float16" if generation == 7 else "float32"
    # Without these instructions bfloat16 is emulated, and far slower than float32.
    return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"


def _processor_name() -> str:
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.is_file() else []
    names = (line.partition(":")[2].strip() for line in lines if line.startswith("model name"))
    return next(names, platform.processor() or platform.machine())
