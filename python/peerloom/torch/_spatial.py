"""Turns a model into one whose images or volumes are split over ranks."""

import ctypes
import functools
import itertools
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch.utils._pytree import tree_leaves, tree_map

from .._errors import InvalidArgument
from ._grid import SpatialGrid
from ._split_tensor import Refusal, SplitTensor, dispatch, mark, records_gradients, unmarked

Model = TypeVar("Model", bound=nn.Module)

NEVER_SPLIT = (
    *(nn.ConvTranspose2d, nn.ConvTranspose3d, nn.MaxUnpool2d, nn.MaxUnpool3d, nn.LPPool2d, nn.LPPool3d),
    *(
        nn.FractionalMaxPool2d,
        nn.FractionalMaxPool3d,
        nn.InstanceNorm2d,
        nn.InstanceNorm3d,
        nn.Unfold,
        nn.Upsample,
    ),
)
"""Layers that are there only for spatial tensors. Others are refused if such a tensor reaches them."""


def _title(name: str, layer: nn.Module) -> str:
    return f"{f'the layer {name}' if name else 'the model'} ({type(layer).__name__})"


def _is_spatial(value: Any) -> bool:
    return isinstance(value, torch.Tensor) and value.dim() >= 4


def _as_a_call(forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    outside = records_gradients.set(torch.is_grad_enabled())
    try:
        return forward(*args, **kwargs)
    finally:
        records_gradients.reset(outside)


def _naming(title: str, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    if records_gradients.get() is None:
        # Only a checkpoint brings marked parts here, when it computes again.
        spatial = list(filter(_is_spatial, tree_leaves((args, kwargs))))
        if spatial and not any(isinstance(each, SplitTensor) for each in spatial):
            raise InvalidArgument(f"{title} is split only within a call of the model that was split")
        forward = functools.partial(_as_a_call, forward)
    try:
        return forward(*args, **kwargs)
    except Refusal as refusal:
        raise InvalidArgument(f"in {title}, {refusal}") from None


def _convolve_with_mode(
    layer: nn.Conv2d | nn.Conv3d, tensor: torch.Tensor, weight: torch.Tensor, bias: torch.Tensor | None
) -> Any:
    """The layer would pad by a call of its own, which is the halo's to do."""
    if not isinstance(tensor, SplitTensor):
        return type(layer)._conv_forward(layer, tensor, weight, bias)  # type: ignore[arg-type]
    args = (
        tensor,
        weight,
        bias,
        layer.stride,
        layer.padding,
        layer.dilation,
        layer.groups,
        layer.padding_mode,
    )
    return dispatch(f"conv{weight.dim() - 2}d", torch.convolution, args, {})


def _generator_state(device: torch.device) -> int:
    state = (
        torch.get_rng_state()
        if device.type == "cpu"
        else torch.get_device_module(device).get_rng_state(device)
    )
    return zlib.crc32(ctypes.string_at(state.data_ptr(), state.numel()))


def _enter(grid: SpatialGrid, forward: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    devices = []

    def marked(value: Any) -> Any:
        if not _is_spatial(value):
            return value
        devices.append(value.device)
        return mark(value.view_as(value), grid._split_of(value))

    args, kwargs = tree_map(marked, (args, kwargs))
    if not devices:
        raise InvalidArgument(
            "a split model takes this rank's part of an NCHW or NCDHW tensor, and was given none"
        )
    state = _generator_state(devices[0])
    result = _as_a_call(forward, *args, **kwargs)
    if _generator_state(devices[0]) != state and len({row[0] for row in grid._of_all_ranks([state])}) > 1:
        raise InvalidArgument("the ranks drew different random numbers: give them the same torch.manual_seed")
    return unmarked(result)


def split_spatially(model: Model, grid: SpatialGrid | None = None) -> Model:
    """Collective. Changes the model so that it takes this rank's part of each input with 4 or 5 axes, and
    returns it.

    It starts from rank 0's weights. Convolutions and pooling exchange halos; batch-norm statistics, global
    pooling and the weights' gradients are summed over the ranks. An output that is still spatial is this
    rank's part, and the loss is then the sum of the ranks' losses. Any other output is whole on every rank,
    and each computes the whole loss from it.

    A layer that cannot be split rightly is an `InvalidArgument` that names it, here or in the first call.
    """
    grid = grid or SpatialGrid()
    for name, layer in model.named_modules():
        if isinstance(layer, NEVER_SPLIT):
            raise InvalidArgument(f"{_title(name, layer)} cannot be split")
        if getattr(layer.forward, "func", None) in (_naming, _enter):
            raise InvalidArgument(f"{_title(name, layer)} has been split already")
    with torch.no_grad():
        for tensor in itertools.chain(model.parameters(), model.buffers()):
            values = tensor.detach().contiguous()
            grid._group(tensor).broadcast(values)
            tensor.copy_(values)
    for name, layer in model.named_modules():
        layer.forward = functools.partial(_naming, _title(name, layer), layer.forward)
        if isinstance(layer, nn.Conv2d | nn.Conv3d) and layer.padding_mode != "zeros":
            layer._conv_forward = functools.partial(_convolve_with_mode, layer)  # type: ignore[method-assign]
    model.forward = functools.partial(_enter, grid, model.forward)
    return model
