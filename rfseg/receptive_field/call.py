"""One operation as its rule sees it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from rfseg.receptive_field.reach import LAST, Reach, Term


@dataclass
class Call:
    """An operation's arguments by name, and what its rule finds besides the result's reach."""

    name: str
    arguments: dict[str, Any]
    shape: tuple[int, ...]
    read: Callable[[torch.Tensor], Reach]
    # The call that made each tensor so far, by its storage.
    makers: Mapping[torch.UntypedStorage, "Call"]
    may_be_global: bool
    flops: int = 0
    is_global: bool = False
    # Whether shifting the image by whole periods shifts the result, and changes nothing else.
    regular: bool = True
    intermediates: list[Reach] = field(default_factory=list)

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def get(self, name: str, default: Any = None) -> Any:
        value = self.arguments.get(name)
        return default if value is None else value

    @property
    def input(self) -> torch.Tensor:
        first: torch.Tensor = next(iter(self.arguments.values()))
        return first

    @property
    def reach(self) -> Reach:
        return self.read(self.input)

    def from_end(self, dims: int | Sequence[int] | None) -> list[int]:
        """Dimensions of the input as negative numbers. None and an empty list mean all."""
        rank = self.input.ndim
        named = [dims] if isinstance(dims, int) else dims or range(rank)
        return [dim % rank - rank for dim in named] if rank else []

    def mix(self, reach: Reach, dims: Sequence[int]) -> Reach:
        """Unite along `dims`. What spans a whole axis of the image is left out, and the layer is global."""
        local = []
        for term in reach.terms:
            mixed = term.reduce(dims)
            if self.may_be_global and mixed is not term and _loses_an_axis(term, mixed):
                self.is_global = True
            else:
                local.append(Reach((mixed,)))
        self.intermediates += local
        return Reach.union(local)


def _loses_an_axis(before: Term, after: Term) -> bool:
    def one_interval(term: Term, axis: int) -> bool:
        array = term.arrays[axis]
        intervals = array[: LAST + 1, array[LAST] >= 0]
        return bool((intervals == intervals[:, :1]).all())

    axes = range(len(before.arrays) - 1)
    return any(one_interval(after, axis) and not one_interval(before, axis) for axis in axes)


Rule = Callable[[Call], Reach]
RULES: dict[str, Rule] = {}


def rule(names: str) -> Callable[[Rule], Rule]:
    """Register the rule for some ATen operations. A `#` in a name stands for 1, 2 and 3."""

    def register(function: Rule) -> Rule:
        RULES.update({name.replace("#", rank): function for name in names.split() for rank in "123"})
        return function

    return register
