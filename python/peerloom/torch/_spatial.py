"""Turns a model into one whose images or volumes are split over ranks."""

import functools
import itertools
import zlib
from collections.abc import Callable
from typing import Any, TypeVar

import torch
from torch import nn
from torch.utils._pytree import tree_map

from .._errors import InvalidArgument
from ._grid import SpatialGrid
from ._split_tensor import Refusal, SplitTensor, dispatch, mark, unmark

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


def _naming(title: str, forward: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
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


def _check_generators(model: nn.Module, grid: SpatialGrid, device: torch.device) -> None:
    if not any(
        isinstance(layer, nn.modules.dropout._DropoutNd) and layer.training and layer.p
        for layer in model.modules()
    ):
        return
    state = (
        torch.get_rng_state()
        if device.type == "cpu"
        else torch.get_device_module(device).get_rng_state(device)
    )
    if len({row[0] for row in grid._of_all_ranks([zlib.crc32(bytes(state.tolist()))])}) > 1:
        raise InvalidArgument("the ranks would drop different values: give them the same torch.manual_seed")


def _enter(
    model: nn.Module, grid: SpatialGrid, forward: Callable[..., Any], *args: Any, **kwargs: Any
) -> Any:
    devices = []

    def marked(value: Any) -> Any:
        if not isinstance(value, torch.Tensor) or value.dim() < 4:
            return value
        devices.append(value.device)
        return mark(value.view_as(value), grid._split_of(value))

    args, kwargs = tree_map(marked, (args, kwargs))
    if not devices:
        raise InvalidArgument(
            "a split model takes this rank's part of an NCHW or NCDHW tensor, and was given none"
        )
    _check_generators(model, grid, devices[0])
    result = forward(*args, **kwargs)
    unmark(result)
    return result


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
    model.forward = functools.partial(_enter, model, grid, model.forward)
    return model
