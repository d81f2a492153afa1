"""Running a network on a tensor with no data, and following each element's reach through its operations."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import torch
from torch import nn
from torch._decomp import decomposition_table
from torch.nn.modules import module as module_hooks
from torch.utils._python_dispatch import TorchDispatchMode

from rfseg.receptive_field import mixing_rules, spatial_rules
from rfseg.receptive_field.call import RULES, Call, Rule
from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.memory import Memory
from rfseg.receptive_field.modules import evaluating, tensors_in
from rfseg.receptive_field.reach import Reach, Term
from rfseg.receptive_field.shapes import empty_result

# PyTorch's compiler knows how to spell these with operations that have rules.
_SPELLED_OUT = ("pixel_shuffle", "pixel_unshuffle", "channel_shuffle", "stack", "glu", "rot90")
_READS_VALUES = ("_local_scalar_dense", "equal", "allclose", "nonzero")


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
    operations: list[tuple[Any, ...]] = field(default_factory=list)
    terms: dict[Term, None] = field(default_factory=dict)
    regular: bool = True

    @property
    def output(self) -> Step:
        return self.steps[-1]

    @property
    def global_layers(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(step.name for step in self.steps if step.is_global))


def trace(
    network: nn.Module,
    shape: Sequence[int],
    in_channels: int,
    local: Collection[str] = (),
    allowance: int = 2**28,
) -> Trace:
    """Follow one image of `shape` through `network`.

    The layers named in `local` never count as global. `allowance` limits the positions of all terms together.
    """
    if any(map(nn.parameter.is_lazy, (*network.parameters(), *network.buffers()))):
        raise FieldError(
            "The network has lazy layers whose sizes are not set yet. Run it on one image first."
        )
    tracer = _Tracer(network, Trace(tuple(shape)), local, allowance)
    weight = next((p for p in network.parameters() if p.is_floating_point()), torch.empty(0))
    try:
        # In inference mode, operations such as `pad` and `instance_norm` arrive whole, not in pieces.
        with (
            evaluating(network, weight.device),
            torch.inference_mode(),
            module_hooks.register_module_forward_pre_hook(tracer.enter),
            module_hooks.register_module_forward_hook(tracer.leave),
        ):
            image = torch.empty(1, in_channels, *shape, dtype=weight.dtype, device="meta")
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
    def __init__(self, network: nn.Module, trace: Trace, local: Collection[str], allowance: int) -> None:
        super().__init__()
        self.trace, self.local, self.allowance, self.memory = trace, local, allowance, Memory()
        self.names = {id(module): name or type(module).__name__ for name, module in network.named_modules()}
        owned = [*network.parameters(), *network.buffers()]
        owned += [value for module in network.modules() for value in vars(module).values()]
        self.state = {value.untyped_storage() for value in owned if isinstance(value, torch.Tensor)}
        self.makers: dict[torch.UntypedStorage, Call] = {}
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
            step, tensor = self.open[-1], next(tensors_in(output), None)
            if tensor is not None:
                step.shape, step.reach = tuple(tensor.shape), self.read(tensor)
            self.trace.steps.append(self.open.pop())

    def read(self, tensor: torch.Tensor) -> Reach:
        reach = self.memory.read(tensor)
        self._note(reach)
        return reach

    def _note(self, reach: Reach) -> None:
        self.allowance -= sum(term.size for term in reach.terms if term not in self.trace.terms)
        if self.allowance < 0:
            raise FieldError("The network rearranges too many positions to follow. Give a smaller shape.")
        self.trace.terms.update(dict.fromkeys(reach.terms))

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        name, rule = _find_rule(func)
        tensors = list(tensors_in([args, kwargs]))
        traced = any(map(self.memory.holds, tensors))
        if rule is None and (traced or func.is_view):
            spell_out = decomposition_table[func] if name in _SPELLED_OUT else func.decompose
            with self:
                pieces = spell_out(*args, **kwargs)
            if pieces is not NotImplemented:
                return pieces
        if func.is_view or torch.Tag.inplace_view in func.tags or name == "_unsafe_view":
            return func(*args, **kwargs)
        if not traced:
            return self._constant(func, args, kwargs, tensors)
        if name in _READS_VALUES:
            raise FieldError(
                f"'{name}' lets the image's values choose the network's steps, so there is no one field."
            )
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
        call = Call(
            name, arguments, tuple(outputs[0].shape), self.read, self.makers, step.name not in self.local
        )
        if 0 in call.shape and rule.__module__ == spatial_rules.__name__:
            raise ValueError(f"nothing is left of the feature map after '{name}'")
        reach = Reach() if 0 in call.shape else rule(call)
        for output in outputs:
            self.memory.write(output, reach)
            self.makers[output.untyped_storage()] = call
        step.flops += call.flops
        step.is_global |= call.is_global
        self.trace.regular &= call.regular
        numbers = [value for value in args if isinstance(value, int | float)]
        self.trace.operations.append((name, *numbers))
        for part in call.intermediates:
            self._note(part)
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
