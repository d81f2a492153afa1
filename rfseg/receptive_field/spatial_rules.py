"""Operations that slide over, resample or rearrange a feature map."""

import math
from collections.abc import Sequence

import numpy as np

from rfseg.receptive_field import taps
from rfseg.receptive_field.call import Call, rule
from rfseg.receptive_field.errors import FieldError
from rfseg.receptive_field.reach import Reach


def _per_axis(value: int | Sequence[int], axes: int) -> list[int]:
    values = [value] if isinstance(value, int) else list(value)
    return values * (axes // len(values))


def _slide(call: Call, reach: Reach, kernel: Sequence[int], stride: Sequence[int]) -> Reach:
    axes = len(kernel)
    settings = (_per_axis(value, axes) for value in (stride, call["padding"], call.get("dilation", 1)))
    make = taps.transposed if call.get("transposed") else taps.window
    for dim, *window in zip(range(-axes, 0), kernel, *settings, strict=True):
        size, outputs = call.input.shape[dim], call.shape[dim]
        if window[:3] != [1, 1, 0] or size != outputs:
            reach = reach.gather(dim, make(size, outputs, *window))
    return reach


@rule("convolution _convolution")
def _convolution(call: Call) -> Reach:
    weight, groups = call["weight"], call["groups"]
    if any(call.read(part).terms for part in (weight, call["bias"]) if part is not None):
        raise FieldError(
            "A convolution whose weights are computed from parts of the image has no known field."
        )
    call.flops = 2 * math.prod(call.input.shape if call["transposed"] else call.shape) * weight[0].numel()
    channel, reach = 1 - weight.ndim, call.reach
    if groups == 1:
        reach = reach.reduce([channel])
    elif any(term.varying([channel]) for term in reach.terms):
        inputs, outputs = call.input.shape[channel] // groups, call.shape[channel] // groups
        sources = np.arange(call.shape[channel]) // outputs * inputs + np.arange(inputs)[:, None]
        reach = reach.gather(channel, taps.picked(sources))
    return _slide(call, reach, weight.shape[2:], call["stride"])


def _axes(call: Call) -> int:
    return int(next(filter(str.isdigit, call.name)))


@rule("avg_pool#d max_pool#d max_pool#d_with_indices")
def _pool(call: Call) -> Reach:
    kernel = _per_axis(call["kernel_size"], _axes(call))
    # A window that is as large as the feature map is how many networks spell global pooling.
    whole = [dim for dim in range(-len(kernel), 0) if kernel[dim] == call.input.shape[dim] > 1]
    if call.may_be_global and whole and not any(_per_axis(call["padding"], len(kernel))):
        return _slide(call, call.mix(call.reach, whole), kernel, call["stride"] or kernel)
    return _slide(call, call.reach, kernel, call["stride"] or kernel)


@rule("max_unpool#d")
def _unpool(call: Call) -> Reach:
    """Each value may land anywhere in the window that it was pooled from."""
    axes, pool = _axes(call), call.makers.get(call["indices"].untyped_storage())
    if not (pool and pool.name.startswith("max_pool") and pool.input.shape[2:] == call.shape[2:]):
        raise FieldError(
            f"The field of '{call.name}' is known only where it restores a max pool's input shape."
        )
    settings = (pool["kernel_size"], pool["stride"] or pool["kernel_size"], pool["padding"], pool["dilation"])
    reach = Reach.union([call.reach, call.read(call["indices"])])
    for dim, *window in zip(range(-axes, 0), *(_per_axis(value, axes) for value in settings), strict=True):
        reach = reach.gather(dim, taps.transposed(call.input.shape[dim], call.shape[dim], *window))
    return reach


@rule("adaptive_avg_pool#d _adaptive_avg_pool#d adaptive_max_pool#d")
def _adaptive_pool(call: Call) -> Reach:
    dims = range(-_axes(call), 0)
    reach = call.mix(call.reach, [dim for dim in dims if call.shape[dim] == 1])
    for dim in dims:
        size, outputs = call.input.shape[dim], call.shape[dim]
        call.regular &= size % outputs == 0 or outputs % size == 0
        if outputs > 1:
            reach = reach.gather(dim, taps.adaptive(size, outputs))
    return reach


@rule(
    "upsample_nearest#d _upsample_nearest_exact#d upsample_linear1d upsample_bilinear2d upsample_trilinear3d "
    "upsample_bicubic2d _upsample_bilinear2d_aa _upsample_bicubic2d_aa"
)
def _interpolate(call: Call) -> Reach:
    axes, reach = _axes(call), call.reach
    singly = [value for name, value in call.arguments.items() if name.startswith("scales")]
    factors = singly or call.get("scale_factors", [None] * axes)
    for dim, factor in zip(range(-axes, 0), factors, strict=True):
        size, outputs = call.input.shape[dim], call.shape[dim]
        ratio, aligned = factor or outputs / size, call.get("align_corners", False)
        call.regular &= ratio == 1 or (float(max(ratio, 1 / ratio)).is_integer() and not aligned)
        if "nearest" in call.name:
            read = taps.nearest(size, outputs, factor, "nearest-exact" if "exact" in call.name else "nearest")
        else:
            radius = 2 if "cubic" in call.name else 1
            read = taps.interpolated(size, outputs, factor, aligned, radius, call.name.endswith("_aa"))
        reach = reach.gather(dim, read)
    return reach


@rule("pad constant_pad_nd reflection_pad#d replication_pad#d")
def _pad(call: Call) -> Reach:
    modes = {"reflection": "reflect", "replication": "replicate"}
    mode = call.get("mode") or modes.get(call.name.split("_")[0], "constant")
    amounts, reach = call.get("pad") or call.get("padding", []), call.reach
    for number, (before, after) in enumerate(zip(amounts[::2], amounts[1::2], strict=True)):
        if before or after:
            dim = -1 - number
            reach = reach.gather(dim, taps.shifted(call.input.shape[dim], call.shape[dim], before, mode))
    return reach


@rule("cat")
def _concatenate(call: Call) -> Reach:
    dim, start, pieces = call["dim"] % len(call.shape) - len(call.shape), 0, []
    for piece in (piece for piece in call["tensors"] if piece.numel()):
        reach = call.read(piece)
        # A constant piece, such as a channel of coordinates, may tell one position from another.
        call.regular &= bool(reach.terms) and not reach.varies_in_space(dim)
        pieces.append(reach.gather(dim, taps.placed(piece.shape[dim], call.shape[dim], start)))
        start += piece.shape[dim]
    return Reach.union(pieces)


def _pick(call: Call, reach: Reach, dim: int, read: taps.Taps) -> Reach:
    call.regular &= not reach.varies_in_space(dim)
    return reach.gather(dim, read)


@rule("flip")
def _flip(call: Call) -> Reach:
    reach = call.reach
    for dim in call.from_end(call["dims"]) if call["dims"] else []:
        reach = _pick(call, reach, dim, taps.picked(np.arange(call.shape[dim])[::-1]))
    return reach


@rule("roll")
def _roll(call: Call) -> Reach:
    if not call["dims"]:
        raise FieldError("The field of 'roll' over a flattened tensor is not known. Give it `dims`.")
    reach = call.reach
    for dim, shift in zip(call.from_end(call["dims"]), call["shifts"], strict=True):
        reach = reach.gather(dim, taps.shifted(call.shape[dim], call.shape[dim], shift, "circular"))
    return reach


@rule("repeat")
def _repeat(call: Call) -> Reach:
    reach = call.reach.with_rank(len(call.shape))
    for dim in range(-call.input.ndim, 0):
        if call["repeats"][dim] > 1:
            reach = _pick(call, reach, dim, taps.picked(np.arange(call.shape[dim]) % call.input.shape[dim]))
    return reach


@rule("index_select index")
def _index(call: Call) -> Reach:
    indices = [None] * (call["dim"] % call.input.ndim) + [call["index"]] if "dim" in call.arguments else None
    given = [(dim, index) for dim, index in enumerate(indices or call["indices"]) if index is not None]
    (dim, index), *others = given
    if others or index.is_meta or index.ndim != 1:
        raise FieldError(f"The field of '{call.name}' is known only for one fixed list of indices.")
    sources = np.arange(call.input.shape[dim])[index.cpu().numpy()]
    return _pick(call, call.reach, dim - call.input.ndim, taps.picked(sources))
