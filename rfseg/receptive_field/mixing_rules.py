"""Operations that work element by element, or that mix whole dimensions."""

import math

import numpy as np
import torch

from rfseg.receptive_field import taps
from rfseg.receptive_field.call import Call, rule
from rfseg.receptive_field.reach import Reach


# PyTorch tags most element-wise operations as pointwise, and those come here too.
@rule(
    "_to_copy lift_fresh_copy _prelu_kernel celu elu gelu hardsigmoid hardswish hardtanh leaky_relu mish "
    "log_sigmoid relu6 rrelu selu silu softplus softshrink hardshrink threshold floor_divide masked_fill"
)
def elementwise(call: Call) -> Reach:
    operands = [value for value in call.arguments.values() if isinstance(value, torch.Tensor)]
    reaches = [call.read(operand) for operand in operands]
    result = Reach.union(reaches).with_rank(len(call.shape))
    for operand, reach in zip(operands, reaches, strict=True):
        # A constant that varies over the image, such as a position embedding, ties the result to its place.
        dims = [dim for dim in range(-operand.ndim, 0) if operand.shape[dim] > 1]
        call.regular &= bool(reach.terms) or not any(map(result.varies_in_space, dims))
    return result


@rule("copy")
def _copy(call: Call) -> Reach:
    return call.read(call["src"])


@rule(
    "empty_like zeros_like ones_like full_like rand_like randn_like new_empty new_empty_strided new_zeros "
    "new_ones new_full zero"
)
def _constant(call: Call) -> Reach:
    return Reach()


@rule("fill")
def _fill(call: Call) -> Reach:
    return call.read(call["value"]) if isinstance(call["value"], torch.Tensor) else Reach()


@rule(
    "sum nansum mean prod amax amin aminmax max min argmax argmin median var std var_mean std_mean logsumexp "
    "linalg_vector_norm norm any all"
)
def _reduce(call: Call) -> Reach:
    if "other" in call.arguments:
        return elementwise(call)
    dims = call.from_end(call.get("dim"))
    reach = call.mix(call.reach, dims)
    return reach if call.get("keepdim") else reach.map(lambda array: array.squeeze(tuple(dims)))


def _normalise(call: Call, dims: list[int]) -> Reach:
    return Reach.union([call.reach, call.mix(call.reach, dims)])


@rule("softmax log_softmax _softmax _log_softmax _safe_softmax")
def _softmax(call: Call) -> Reach:
    return _normalise(call, call.from_end(call["dim"]))


@rule("layer_norm rms_norm")
def _layer_norm(call: Call) -> Reach:
    return _normalise(call, list(range(-len(call["normalized_shape"]), 0)))


@rule("batch_norm instance_norm")
def _channel_norm(call: Call) -> Reach:
    if not (call.get("training") or call.get("use_input_stats")):
        return call.reach
    rank = len(call.shape)
    return _normalise(call, [*([-rank] if call.name == "batch_norm" else []), *range(2 - rank, 0)])


@rule("group_norm")
def _group_norm(call: Call) -> Reach:
    channels, rank = call.shape[1], len(call.shape)
    width = channels // call["num_groups"]
    groups = taps.picked(np.arange(channels) // width * width + np.arange(width)[:, None])
    return Reach.union([call.reach, call.mix(call.reach, range(2 - rank, 0)).gather(1 - rank, groups)])


def _product(call: Call, left: Reach, right: Reach) -> Reach:
    """The reach of a product of matrices, from its operands'."""
    return Reach.union([call.mix(left, [-1]), call.mix(right, [-2])])


def _transposed(reach: Reach) -> Reach:
    return reach.map(lambda array: array.swapaxes(-1, -2))


@rule("mm bmm addmm baddbmm matmul")
def _matrix_product(call: Call) -> Reach:
    *added, left, right = (value for value in call.arguments.values() if isinstance(value, torch.Tensor))
    call.flops = 2 * math.prod(call.shape) * left.shape[-1]
    # A vector counts as a row on the left and as a column on the right, and that dimension is dropped.
    rows = call.read(left).with_rank(max(left.ndim, 2))
    columns = call.read(right) if right.ndim > 1 else _transposed(call.read(right).with_rank(2))
    dropped = tuple(dim for dim, operand in ((-2, left), (-1, right)) if operand.ndim == 1)
    product = _product(call, rows, columns).map(lambda array: array.squeeze(dropped))
    return Reach.union([product, *map(call.read, added)])


@rule("linear")
def _linear(call: Call) -> Reach:
    call.flops = 2 * math.prod(call.shape) * call.input.shape[-1]
    weight = call.mix(call.read(call["weight"]), [-1]).map(lambda array: array.squeeze(-1))
    bias = Reach() if call["bias"] is None else call.read(call["bias"])
    return Reach.union([call.mix(call.reach, [-1]), weight, bias])


@rule("scaled_dot_product_attention")
def _attention(call: Call) -> Reach:
    query, key, value = call["query"], call["key"], call["value"]
    call.flops = 2 * math.prod(call.shape[:-1]) * key.shape[-2] * (key.shape[-1] + value.shape[-1])
    mask = Reach() if call["attn_mask"] is None else call.read(call["attn_mask"])
    scores = Reach.union([_product(call, call.read(query), _transposed(call.read(key))), mask])
    call.regular = False
    return _product(call, scores, call.read(value))
