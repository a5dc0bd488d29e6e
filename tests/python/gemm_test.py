import ml_dtypes
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import peerloom as pl


def test_arrays_of_the_host_with_any_strides(backend):
    random = np.random.default_rng(0)
    a, weights, bias = (random.standard_normal(shape, "float32") for shape in [(2, 9, 33), (33, 40), 20])
    out = np.zeros((2, 9, 25), "float32")
    gemm = pl.Gemm(pl.Device(backend), dtype="float32", activation="relu")
    part = out[:, :, :20]
    assert gemm(a, weights[:, ::2], bias=bias, out=part) is part
    assert_allclose(part, np.maximum(a.astype("float64") @ weights[:, ::2] + bias, 0), atol=1e-5)
    assert not out[:, :, 20:].any()


def test_arrays_of_the_device_in_bfloat16(backend):
    device = pl.Device(backend)
    host = (np.arange(64).reshape(8, 8) % 3).astype(ml_dtypes.bfloat16)
    a, d = device.empty((8, 8), "bfloat16"), device.empty((8, 8), "bfloat16")
    device.copy(a, host)
    device.copy(d, host)
    gemm = pl.Gemm(device, "bfloat16")
    gemm.compile(a, a, out=d)
    assert ("bfloat16" in gemm.source()) == (backend != "cpu")
    gemm(a, a, d, out=d, alpha=2, beta=-1)
    exact = host.astype("float64")
    device.copy(host, d)
    assert_array_equal(host.astype("float64"), 2 * exact @ exact - exact)


def test_errors_show_what_does_not_fit():
    gemm = pl.Gemm(pl.Device("cpu"))
    a, out = np.ones((2, 3), "float32"), np.ones((2, 2), "float32")
    with pytest.raises(pl.InvalidArgument, match=r"a is \[2, 3\], b is \[2, 3\]"):
        gemm(a, a, out=out)
    with pytest.raises(pl.InvalidArgument, match="b is float64, but the product is of float32"):
        gemm(a, np.ones((3, 2)), out=out)
    out.flags.writeable = False
    with pytest.raises(pl.InvalidArgument, match="out is read-only"):
        gemm(a, a.T, out=out)
    with pytest.raises(pl.InvalidArgument, match="relu, gelu"):
        pl.Gemm(pl.Device("cpu"), activation="swish")
    with pytest.raises(pl.InvalidArgument, match="cache_bytes"):
        pl.Gemm(pl.Device("cpu"), cache_bytes="many")


def test_fused_calls_of_a_group():
    a, b = np.arange(24, dtype="float32").reshape(4, 6) - 9, np.ones((6, 2), "float32")

    def rank(world):
        rows, deep = (slice(size * world.rank, size * (world.rank + 1)) for size in (2, 3))
        whole, part, gathered = np.empty((4, 2), "float32"), np.empty((2, 2), "float32"), np.empty_like(a)
        world.all_gather_matmul(a[rows], b, out=whole, gathered=gathered, activation="relu")
        assert_array_equal(whole, np.maximum(a @ b, 0))
        assert_array_equal(gathered, a)
        assert_array_equal(world.matmul_all_reduce(a[:, deep], b[deep], out=whole, bias=b[0]), a @ b + 1)
        assert_array_equal(
            world.matmul_reduce_scatter(a[:, deep], b[deep], out=part, tile=(64, 64)), (a @ b)[rows]
        )
        x, residual = np.float32([[1, 2]]), np.float32([[-1, 3]])
        assert_allclose(world.all_reduce_rms_norm(x, residual, b[0], epsilon=0), [[0.2, 1.4]], rtol=1e-6)
        assert_array_equal(residual, [[1, 7]])
        with pytest.raises(pl.InvalidArgument, match="rows have 2 elements, but the weight has 1"):
            world.all_reduce_rms_norm(x, residual, b[0, :1])
        with pytest.raises(pl.InvalidArgument, match=r"input is \[1, 2\], but the residual is \[2, 1\]"):
            world.all_reduce_rms_norm(x, residual.reshape(2, 1), b[0])
        with pytest.raises(pl.InvalidArgument, match=r"but the output is \[2, 1\]"):
            world.all_reduce_rms_norm(x, residual, b[0], out=np.empty((2, 1), np.float32))
        with pytest.raises(pl.InvalidArgument, match=r"but the weight is \[2, 1\]"):
            world.all_reduce_rms_norm(x, residual, b[0].reshape(2, 1))

    pl.spawn(rank, 2, threads=True)
