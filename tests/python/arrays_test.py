"""What calls take as an array, and how others take Peerloom's."""

import array
import gc
import pickle

import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_array_equal

import peerloom as pl


class OnlyDLPack:
    def __init__(self, values, device=(1, 0)):
        self.values, self.device = values, device

    def __dlpack__(self, **keywords):
        return self.values.__dlpack__(**keywords)

    def __dlpack_device__(self):
        return self.device


class OldDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return self.values.__dlpack__()


def summed(make):
    def rank(world):
        data = make()
        world.all_reduce(data)
        return data

    return pl.spawn(rank, 2, threads=True)[1]


@pytest.mark.parametrize(
    "dtype",
    [
        *["f8", "f4", "f2", "i1", "u1", "i4", "u4", "i8", "u8", "c8", "c16"],
        ml_dtypes.bfloat16,
        ml_dtypes.float8_e4m3fn,
        ml_dtypes.float8_e5m2,
    ],
)
def test_numpy_is_used_in_place(dtype):
    assert summed(lambda: np.array([[1, 2], [3, 4]], dtype)).tolist() == [[2, 4], [6, 8]]


def test_any_buffer_or_dlpack_producer_is_used_in_place():
    assert summed(lambda: array.array("d", [1, 2])).tolist() == [2, 4]
    assert summed(lambda: bytearray(b"\1\2")) == b"\2\4"
    assert summed(lambda: OnlyDLPack(np.ones(2))).values.tolist() == [2, 2]
    assert summed(lambda: OldDLPack(np.ones(2))).values.tolist() == [2, 2]
    assert summed(lambda: np.array(3.0)) == 6
    assert summed(lambda: np.zeros((0, 3))).shape == (0, 3)


@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64"])
def test_any_type_can_be_moved(dtype):
    def rank(world):
        out = np.zeros(3, dtype)
        world.all_gather_v(np.full(world.rank + 1, world.rank, dtype), out, [1, 2])
        return out.tolist()

    assert pl.spawn(rank, 2, threads=True) == [[0, 1, 1]] * 2


def read_only():
    values = np.ones(4)
    values.flags.writeable = False
    return values


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (read_only(), "read-only"),
        (OnlyDLPack(read_only()), "read-only"),
        (b"1234", "read-only"),
        (np.ones(4, "int16"), "int16, but the types that this takes are float64"),
        (np.ones(4, "bool"), "is of bool"),
        (np.ones(4, ">f4"), "byte order"),
        (np.array(["a"]), "not numbers"),
        (np.array([None]), "not numbers"),
        (np.ones((4, 4))[:, 1], r"not contiguous.*shape is \(4\).*strides are \(4\)"),
        (np.ones((2, 3), order="F"), "not contiguous"),
        (np.zeros(2, "i1,f4")["f1"], "not whole elements"),
        ([1.0, 2.0], "must be an array.*not list"),
    ],
)
def test_a_bad_array_is_refused_and_the_group_goes_on(world, given, message):
    with pytest.raises(pl.InvalidArgument, match=f"all_reduce: .*{message}"):
        world.all_reduce(given)
    world.barrier()


def test_an_input_may_be_read_only_but_not_of_another_type(world):
    out = np.zeros(4)
    world.all_reduce(read_only(), out=out)
    assert out.tolist() == [1] * 4
    with pytest.raises(ValueError, match="the input is float32, but the output is float64"):
        world.all_reduce(np.ones(4, "f4"), out=out)


def test_a_view_shares_the_memory_and_keeps_it_alive():
    with pl.init() as world:
        own = world.empty((2, 1 << 20), np.int32)
    view, peers = np.from_dlpack(own), np.asarray(own.peer(0)[1])
    assert view.ctypes.data == own.address
    del world, own
    gc.collect()
    view[1] = 7
    del view
    gc.collect()
    assert peers.sum() == 7 << 20


def test_an_array_says_what_it_is(world):
    own = world.empty((2, 3, 4, 5), ml_dtypes.bfloat16, channels_last=True)
    assert (own.shape, own.strides, own.dtype, own.nbytes, len(own)) == (
        (2, 3, 4, 5),
        (60, 1, 15, 3),
        "bfloat16",
        240,
        2,
    )
    np.asarray(own)[:] = np.arange(120).reshape(own.shape)
    assert_array_equal(
        own[-1, 1:, ::-2].to_numpy().astype(int), np.arange(120).reshape(own.shape)[-1, 1:, ::-2]
    )
    with pytest.raises(IndexError):
        own[2]
    with pytest.raises(TypeError, match="to_numpy"):
        pickle.dumps(own)
    with pytest.raises(pl.InvalidArgument, match="not symmetric"):
        world.device.empty(1).peer(0)


@pytest.mark.parametrize(
    ("shape", "dtype"), [(-1, "float32"), ((1,) * 7, "float32"), (1.5, "float32"), (1, "int16")]
)
def test_a_bad_shape_or_type_is_refused(world, shape, dtype):
    with pytest.raises(pl.InvalidArgument):
        world.empty(shape, dtype)


def test_too_much_memory_is_an_error(world):
    with pytest.raises(pl.OutOfMemory):
        world.empty(1 << 45)


@pytest.mark.gpu
def test_cupy_arrays_are_used_in_place_on_their_stream():
    if pl.Device.count("cuda") == 0:
        pytest.skip("there is no CUDA device")
    cupy = pytest.importorskip("cupy")

    def rank(world):
        with pytest.raises(pl.InvalidArgument, match="on the host, but this call runs on cuda:0"):
            world.all_reduce(np.ones(4, "f4"))
        own = world.empty(1 << 22)
        with cupy.cuda.Stream(non_blocking=True) as stream:
            view = cupy.from_dlpack(own)
            view += 0
            stream.synchronize()
            world.all_reduce(own)
            for _ in range(20):
                view += 1
            world.all_reduce(view)
            view += 1
            stream.synchronize()
        world.barrier()
        return own.to_numpy()[[0, -1]].tolist()

    assert pl.spawn(rank, 2, threads=True, backend="cuda", device=0) == [[41, 41]] * 2
    with pytest.raises(pl.InvalidArgument, match="on cuda:0, but this call runs on the host"):
        pl.init("cpu").all_reduce(cupy.ones(4))
