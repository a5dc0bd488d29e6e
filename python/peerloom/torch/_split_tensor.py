"""A rank's part of a tensor, which a model takes for the whole.

Every operation on it comes here, the functions in a model's `forward` too. So one that would be wrong on a
part is refused, where replacing the layers alone would let it pass.
"""

import copy
import dataclasses
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from typing import Any

import torch
import torch.nn.functional as functional
from torch.utils._pytree import tree_map

from .._errors import InvalidArgument
from . import _statistics, _windows
from ._gradients import shared
from ._grid import Split
from ._windows import Unsplittable

QUERIES = frozenset(
    [
        "dim",
        "ndim",
        "dtype",
        "device",
        "layout",
        "is_cpu",
        "is_cuda",
        "is_meta",
        "is_sparse",
        "is_nested",
        "is_quantized",
        "is_leaf",
        "requires_grad",
        "grad_fn",
        "is_floating_point",
        "is_complex",
        "is_contiguous",
        "element_size",
        "get_device",
        "_version",
        "__len__",
        "__hash__",
    ]
)
ELEMENTWISE = frozenset(
    [
        "abs",
        "add",
        "celu",
        "clamp",
        "clamp_max",
        "clamp_min",
        "clip",
        "cos",
        "div",
        "elu",
        "erf",
        "exp",
        "gelu",
        "hardshrink",
        "hardsigmoid",
        "hardswish",
        "hardtanh",
        "leaky_relu",
        "log",
        "log1p",
        "log_sigmoid",
        "maximum",
        "minimum",
        "mish",
        "mul",
        "neg",
        "pow",
        "reciprocal",
        "relu",
        "relu6",
        "rsqrt",
        "rsub",
        "selu",
        "sigmoid",
        "silu",
        "sin",
        "softplus",
        "softshrink",
        "softsign",
        "sqrt",
        "square",
        "sub",
        "tanh",
        "tanhshrink",
        "threshold",
        "truediv",
        "true_divide",
        "where",
        "eq",
        "ne",
        "lt",
        "le",
        "gt",
        "ge",
        "masked_fill",
        "radd",
        "rmul",
        "rdiv",
        "rtruediv",
        "rpow",
        "iadd",
        "isub",
        "imul",
        "idiv",
        "itruediv",
        "zeros_like",
        "ones_like",
    ]
)
"""Without the underscores round a name. Their operands broadcast."""
LOCAL = frozenset(
    [
        "bfloat16",
        "clone",
        "contiguous",
        "detach",
        "double",
        "float",
        "half",
        "to",
        "type",
        "type_as",
        "dropout2d",
        "dropout3d",
    ]
)
"""These take nothing else of the tensor's shape. Dropping channels draws the same numbers on every rank."""
ALONG_AN_AXIS = frozenset(["cat", "concat", "softmax", "log_softmax"])
NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}

records_gradients: ContextVar[bool | None] = ContextVar("records_gradients", default=None)
"""Of the call of a split model that is under way, if any."""


def _dropout(
    part: torch.Tensor, split: Split, p: float = 0.5, training: bool = True, inplace: bool = False
) -> tuple[torch.Tensor, Split]:
    if not training:
        return part, split
    # The whole mask, so that the ranks' generators stay in step.
    mask = split.part_of(functional.dropout(part.new_ones(split.whole_shape(part)), p))
    return part.mul_(mask) if inplace else part * mask, split


def _prelu(part: torch.Tensor, split: Split, weight: torch.Tensor) -> tuple[torch.Tensor, Split]:
    return functional.prelu(part, shared(weight, split.grid._group(part))), split


HANDLERS: dict[str, Callable[..., Any]] = {
    "batch_norm": _statistics.batch_norm,
    "dropout": _dropout,
    "mean": _statistics.mean,
    "prelu": _prelu,
    "sum": _statistics.total,
    **dict.fromkeys(("adaptive_avg_pool2d", "adaptive_avg_pool3d"), _statistics.global_average_pool),
    **dict.fromkeys(("adaptive_max_pool2d", "adaptive_max_pool3d"), _statistics.global_max_pool),
    **dict.fromkeys(("avg_pool2d", "avg_pool3d"), _windows.average_pool),
    **dict.fromkeys(("conv2d", "conv3d"), _windows.convolve),
    **dict.fromkeys(("max_pool2d", "max_pool3d"), _windows.max_pool),
}
"""Each takes a part, its split and the other arguments. It gives a whole tensor, or a part and its split."""


class SplitTensor(torch.Tensor):
    split_as: Split

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Iterable[type],
        args: Sequence[Any] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        name = function.__self__.__name__ if function.__name__ == "__get__" else function.__name__  # type: ignore[attr-defined]
        return dispatch(name, function, args, kwargs or {})


def mark(part: torch.Tensor, split: Split) -> torch.Tensor:
    """In place: an alias would be a view to autograd, and make in-place operations on it dear."""
    part.__class__ = SplitTensor
    part.split_as = split  # type: ignore[attr-defined]
    return part


def unmarked(value: Any) -> Any:
    """With aliases of the parts, since autograd may have kept those to compute with again."""

    def plain(leaf: Any) -> Any:
        if isinstance(leaf, SplitTensor):
            with torch._C.DisableTorchFunctionSubclass():
                return leaf.as_subclass(torch.Tensor)
        if dataclasses.is_dataclass(leaf) and not isinstance(leaf, type):
            leaf = copy.copy(leaf)
            for field in dataclasses.fields(leaf):
                object.__setattr__(leaf, field.name, unmarked(getattr(leaf, field.name)))
        return leaf

    return tree_map(plain, value)


def _common_split(operands: Iterable[Any]) -> tuple[SplitTensor, Split]:
    first, *others = (operand for operand in operands if isinstance(operand, SplitTensor))
    for other in others:
        if (other.split_as.bounds, other.dim()) != (first.split_as.bounds, first.dim()):
            raise Unsplittable(
                f"one operand is split at {first.split_as.bounds}, and another at {other.split_as.bounds}"
            )
    return first, first.split_as


def _elementwise(
    function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any], in_place: bool
) -> torch.Tensor:
    first, split = _common_split([*args, *kwargs.values()])
    if "out" in kwargs or (in_place and not isinstance(args[0], SplitTensor)):
        raise Unsplittable("it writes into a tensor that is not split")

    def local(operand: Any) -> Any:
        if isinstance(operand, SplitTensor) or not isinstance(operand, torch.Tensor):
            return operand
        if operand.dim() == 0:
            return shared(operand, split.grid._group(operand)) if operand.requires_grad else operand
        whole = shared(operand, split.grid._group(first))[(None,) * (first.dim() - operand.dim())]
        shape = split.whole_shape(first)
        if whole.dim() != first.dim() or any(
            whole.size(axis) not in (1, shape[axis]) for axis in split.grid.axes
        ):
            raise Unsplittable(f"the shape {list(operand.shape)} does not broadcast to {list(shape)}")
        return split.part_of(whole)

    return mark(function(*map(local, args), **{key: local(value) for key, value in kwargs.items()}), split)


def _along_an_axis(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> torch.Tensor:
    operands = args[0] if isinstance(args[0], list | tuple) else [args[0]]
    first, split = _common_split(operands)
    axis = kwargs.get("dim", args[1] if len(args) > 1 else 0)
    if (
        axis is None
        or axis % first.dim() in split.grid.axes
        or not all(isinstance(each, SplitTensor) for each in operands)
    ):
        raise Unsplittable("it runs along a split axis, or has an operand that is not split")
    return mark(function(*args, **kwargs), split)


def _apply(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if name in QUERIES:
        return function(*args, **kwargs)
    # Unlike `no_grad`, a function's `forward` turns off forward-mode gradients too.
    if records_gradients.get() and not (torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()):
        raise Unsplittable(
            "it is in an autograd.Function or a reentrant checkpoint, whose gradients Peerloom cannot follow"
        )
    kwargs = {NUMPY_KEYWORDS.get(key, key): value for key, value in kwargs.items()}
    if name.strip("_") in ELEMENTWISE:
        in_place = name.startswith("__i") or (name.endswith("_") and not name.endswith("__"))
        return _elementwise(function, args, kwargs, in_place)
    if not args:
        raise Unsplittable("its tensor is given by keyword")
    if name in ALONG_AN_AXIS:
        return _along_an_axis(function, args, kwargs)
    part = args[0]
    if name in LOCAL:
        result = function(*args, **kwargs)
        return (
            mark(result, part.split_as)
            if isinstance(part, SplitTensor) and isinstance(result, torch.Tensor)
            else result
        )
    if not isinstance(part, SplitTensor) or any(
        isinstance(other, SplitTensor) for other in (*args[1:], *kwargs.values())
    ):
        raise Unsplittable("Peerloom has no split form of it")
    if name in ("shape", "size", "numel", "__repr__"):
        return function(
            torch.empty(part.split_as.whole_shape(part), dtype=part.dtype, device="meta"), *args[1:], **kwargs
        )
    if name not in HANDLERS or "dtype" in kwargs:
        raise Unsplittable("Peerloom has no split form of it")
    result = HANDLERS[name](part, part.split_as, *args[1:], **kwargs)
    return mark(*result) if isinstance(result, tuple) else result


class Refusal(InvalidArgument):
    """The layer in which it was raised adds its name."""


def dispatch(name: str, function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    with torch._C.DisableTorchFunctionSubclass():
        try:
            return _apply(name, function, args, kwargs)
        except Unsplittable as reason:
            raise Refusal(f"{name} cannot be split: {reason}") from None
