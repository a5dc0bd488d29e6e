"""Arrays as NumPy's, in the types too that it does not take through DLPack."""

from typing import Any

import numpy

from ._core import Array


def _type_of(array: Array) -> Any:
    if not array.dtype.startswith(("bfloat", "float8")):
        return numpy.dtype(array.dtype)
    try:
        import ml_dtypes
    except ImportError as error:
        raise TypeError(f"NumPy has {array.dtype} only with the package ml_dtypes") from error
    return numpy.dtype(getattr(ml_dtypes, array.dtype.replace("e4m3", "e4m3fn")))


class _Bytes:
    """The elements as NumPy's void ones. A view of it keeps it, and so the array, alive."""

    def __init__(self, array: Array) -> None:
        self.array = array
        self.__array_interface__ = {
            "version": 3,
            "data": (array.address, False),
            "typestr": f"|V{array.itemsize}",
            "shape": array.shape,
            "strides": tuple(stride * array.itemsize for stride in array.strides),
        }


def _view(array: Array) -> Any:
    if array.size == 0:
        return numpy.empty(array.shape, _type_of(array))
    return numpy.asarray(_Bytes(array)).view(_type_of(array))


def copy_of(array: Array) -> Any:
    if not array.device.is_gpu or array.size == 0:
        return _view(array).copy()
    # One copy of all from the first element to the last, which NumPy then picks from.
    reaches = [(length - 1) * stride for length, stride in zip(array.shape, array.strides, strict=True)]
    first = sum(min(reach, 0) for reach in reaches)
    span = numpy.empty(sum(map(abs, reaches)) + 1, _type_of(array))
    array.device.copy(span, array._span(first, span.size))
    strides = [stride * array.itemsize for stride in array.strides]
    picked = numpy.ndarray(
        array.shape, f"V{array.itemsize}", span.view("u1"), -first * array.itemsize, strides
    )
    return numpy.array(picked.view(span.dtype), order="C")


def as_array(array: Array, dtype: Any, copy: bool | None) -> Any:
    if array.device.is_gpu:
        raise TypeError(f"the array is on {array.device}: call its to_numpy() for a copy on the host")
    view = _view(array)
    if copy is False and dtype is not None and view.dtype != dtype:
        raise ValueError(f"an array of {array.dtype} cannot become one of {dtype} without a copy")
    return view.astype(dtype or view.dtype, copy=bool(copy))
