"""Running a network on a tensor with no data, and following each element's reach through its operations."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import nn
from torch.nn.modules import module as module_hooks
from torch.utils._python_dispatch import TorchDispatchMode

from rfseg.receptive_field import mixing_rules, spatial_rules  # noqa: F401 (they register their rules)
from rfseg.receptive_field.call import RULES, Call, Rule
from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.memory import Memory
from rfseg.receptive_field.reach import Reach, Term
from rfseg.receptive_field.shapes import empty_result, tensors_in


@dataclass
class Step:
    """One call of a module."""

    name: str
    module: nn.Module
    flops: int = 0
    is_global: bool = False
    is_leaf: bool = True
    shape: tuple[int, ...] = ()
    reach: Reach = field(default_factory=Reach)


@dataclass
class Trace:
    """What one pass found. `terms` has the terms of every tensor on the way."""

    input_shape: tuple[int, ...]
    steps: list[Step] = field(default_factory=list)
    operations: list[str] = field(default_factory=list)
    terms: dict[Term, None] = field(default_factory=dict)
    regular: bool = True

    @property
    def output(self) -> Step:
        return self.steps[-1]

    @property
    def global_layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.name for step in self.steps if step.is_global))


def first_tensor(output: Any) -> torch.Tensor | None:
    """The logits of a network that may return a list, a tuple or a dict."""
    return next(tensors_in(list(output.values()) if isinstance(output, Mapping) else output), None)


def unwrapped(network: nn.Module) -> nn.Module:
    """The network inside `torch.compile` and data-parallel wrappers."""
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrapped(network.module)
    inner = network._modules.get("_orig_mod") if isinstance(network._modules, dict) else None
    return network if inner is None else unwrapped(inner)


@contextmanager
def evaluating(network: nn.Module) -> Iterator[None]:
    """Put `network` in evaluation mode, and afterwards undo that and whatever its forward pass assigned."""
    saved = [
        (attributes, attributes.copy())
        for module in network.modules()
        for attributes in (vars(module), module._buffers, module._parameters)
        if isinstance(attributes, dict)
    ]
    modes = [(module, module.training) for module in network.modules()]
    try:
        network.eval()
        yield
    finally:
        for attributes, before in saved:
            attributes.clear()
            attributes.update(before)
        for module, training in modes:
            if module.training != training:
                module.training = training


def trace(network: nn.Module, shape: Sequence[int], in_channels: int, local: Collection[str] = ()) -> Trace:
    """Follow one image of `shape` through `network`. The layers named in `local` never count as global."""
    tracer = _Tracer(network, Trace(tuple(shape)), local)
    dtype = next((p.dtype for p in network.parameters() if p.is_floating_point()), torch.float32)
    try:
        # In inference mode, operations such as `pad` and `instance_norm` arrive whole, not in pieces.
        with (
            evaluating(network),
            torch.inference_mode(),
            module_hooks.register_module_forward_pre_hook(tracer.enter),
            module_hooks.register_module_forward_hook(tracer.leave),
        ):
            image = torch.empty(1, in_channels, *shape, dtype=dtype, device="meta")
            tracer.memory.write(image, Reach.of_image(shape))
            with tracer:
                network(image)
    except FieldError as error:
        raise FieldError(f"In {tracer.place}: {error}") from error
    except Exception as error:
        raise FieldError(
            f"The network cannot take an image of shape {tuple(shape)} with {in_channels} channel(s). "
            f"In {tracer.place}: {error}"
        ) from error
    return tracer.trace


class _Tracer(TorchDispatchMode):
    def __init__(self, network: nn.Module, trace: Trace, local: Collection[str]) -> None:
        super().__init__()
        self.trace, self.local, self.memory = trace, local, Memory()
        self.names = {id(module): name or type(module).__name__ for name, module in network.named_modules()}
        self.state = {tensor.untyped_storage() for tensor in (*network.parameters(), *network.buffers())}
        self.open: list[Step] = []

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        """Shielding the mode from the compiler would import the compiler, which takes seconds."""
        return False

    @property
    def place(self) -> str:
        return f"'{self.open[-1].name}'" if self.open else "the network"

    def enter(self, module: nn.Module, _: Any) -> None:
        if id(module) in self.names:
            if self.open:
                self.open[-1].is_leaf = False
            self.open.append(Step(self.names[id(module)], module))

    def leave(self, module: nn.Module, _: Any, output: Any) -> None:
        if id(module) in self.names:
            step, tensor = self.open[-1], first_tensor(output)
            if tensor is not None:
                step.shape, step.reach = tuple(tensor.shape), self.read(tensor)
            self.trace.steps.append(self.open.pop())

    def read(self, tensor: torch.Tensor) -> Reach:
        reach = self.memory.read(tensor)
        self.trace.terms.update(dict.fromkeys(reach.terms))
        return reach

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, rule = _find_rule(func)
        tensors = list(tensors_in([*args, *kwargs.values()]))
        traced = any(map(self.memory.holds, tensors))
        if rule is None and (traced or func.is_view):
            with self:
                pieces = func.decompose(*args, **kwargs)
            if pieces is not NotImplemented:
                return pieces
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return func(*args, **kwargs)
        if not traced:
            return self._constant(func, args, kwargs, tensors)
        if name in ("_local_scalar_dense", "equal", "allclose", "nonzero"):
            raise FieldError(f"'{name}' makes the network's steps depend on the image's values.")
        if rule is None:
            raise FieldError(f"The field of the operation '{name}' is not known, and rfseg does not guess.")
        return self._apply(func, name, rule, args, kwargs)

    def _constant(self, func: Any, args: Any, kwargs: Any, tensors: list[torch.Tensor]) -> Any:
        """Run what does not depend on the image, so that control flow can use it. Keep all state as it is."""
        random = torch.Tag.nondeterministic_seeded in func.tags
        if func._schema.is_mutable and args and isinstance(args[0], torch.Tensor):
            if random or args[0].untyped_storage() in self.state or any(t.is_meta for t in tensors):
                return args[0]
        elif random or any(tensor.is_meta for tensor in tensors):
            return empty_result(func, args, kwargs)
        return func(*args, **kwargs)

    def _apply(self, func: Any, name: str, rule: Rule, args: Any, kwargs: Any) -> Any:
        arguments = _defaults(func) | dict(zip(_defaults(func), args, strict=False)) | kwargs
        target = arguments.pop("out", args[0] if func._schema.name.endswith("_") else None)
        result = empty_result(func, args, kwargs) if target is None else target
        outputs = list(tensors_in(result))
        step = self.open[-1]
        call = Call(name, arguments, tuple(outputs[0].shape), self.read, step.name not in self.local)
        reach = rule(call) if math.prod(call.shape) else Reach()
        for output in outputs:
            self.memory.write(output, reach)
        step.flops += call.flops
        step.is_global |= call.is_global
        self.trace.regular &= call.regular
        self.trace.operations.append(name)
        self.trace.terms.update((term, None) for part in call.intermediates for term in part.terms)
        return result


@cache
def _find_rule(func: Any) -> tuple[str, Rule | None]:
    name = func.overloadpacket.__name__
    if func.namespace != "aten":
        return f"{func.namespace}::{name}", None
    name = name if name.endswith("__") else name.removesuffix("_")
    return name, RULES.get(name, mixing_rules.elementwise if torch.Tag.pointwise in func.tags else None)


@cache
def _defaults(func: Any) -> dict[str, Any]:
    return {argument.name: argument.default_value for argument in func._schema.arguments}
