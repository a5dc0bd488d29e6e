import numpy as np
import pytest
from numpy.testing import assert_array_equal

import peerloom as pl

WHOLE = np.arange(2 * 3 * 8 * 6, dtype="float32").reshape(2, 3, 8, 6)


@pytest.mark.parametrize(
    ("boundary", "mode"), [("zero", "constant"), ("periodic", "wrap"), ("reflect", "reflect")]
)
def test_a_grid_of_numpy_arrays(boundary, mode):
    def rank(world):
        halo = pl.Halo(world, grid=(2, 2), axes=(2, 3), width=[1, (2, 0)], boundary=boundary)
        row, column = divmod(world.rank, 2)
        assert (halo.position, halo.axes, halo.widths) == ((row, column), (2, 3), ((1, 1), (2, 0)))
        expected = np.pad(WHOLE, [(0, 0), (0, 0), (1, 1), (2, 0)], mode)[:, :, 4 * row :, 3 * column :][
            :, :, :6, :5
        ]
        padded = [np.full(expected.shape, -1, "float32", order) for order in "CF"]
        for each in padded:
            each[:, :, 1:-1, 2:] = expected[:, :, 1:-1, 2:]
        halo.exchange(padded)
        assert_array_equal(padded, [expected] * 2)

    pl.spawn(rank, 4, threads=True)


@pytest.mark.parametrize("axes", [(0, 1), (-2, -1), (0, -1)])
@pytest.mark.parametrize("dtype", ["bool", "int16", "complex64", "complex128"])
def test_any_type_of_number_is_exchanged(world, dtype, axes):
    interior = (np.arange(12).reshape(3, 4) * (300 + 1j if "complex" in dtype else 300)).astype(dtype)
    padded = np.pad(interior, 1)
    halo = pl.Halo(world, grid=(1, 1), axes=axes, boundary="periodic")
    halo.exchange(padded)
    assert_array_equal(padded, np.pad(interior, 1, "wrap"))
    if "complex" in dtype:
        halo.adjoint(padded)
        assert_array_equal(padded, np.pad(interior * np.outer([2, 1, 2], [2, 1, 1, 2]), 1))
    else:
        with pytest.raises(pl.InvalidArgument, match=dtype):
            halo.adjoint(padded)


def test_each_form_on_arrays_of_a_pool(backend):
    def rank(world):
        me, peer = world.rank, 1 - world.rank
        pool = pl.PeerPool(world, 0, 256)
        halo = pl.Halo(world, boundary="periodic")
        line = pool.empty(4, dynamic=True)
        world.copy(line, np.array([-1, me, me + 10, -1], "float32"))
        halo.start(line)
        halo.finish()
        assert line.to_numpy().tolist() == [peer + 10, me, me + 10, peer]
        halo.adjoint(line)
        assert line.to_numpy().tolist() == [0, 2 * me, 2 * me + 20, 0]
        halo.exchange_edges([(line[1:2], line[2:3], line[:1], line[3:])])
        assert line.to_numpy()[[0, 3]].tolist() == [2 * peer + 20, 2 * peer]
        with pytest.raises(pl.OutOfMemory, match="256"):
            pool.empty(1, dynamic=True)
        pool.reset()
        assert pool.empty(1, dynamic=True).address == line.address

    pl.spawn(rank, 2, threads=True, backend=backend)


@pytest.mark.parametrize(
    "options", [{"grid": 2}, {"axes": (0, 1)}, {"width": "wide"}, {"boundary": "mirror"}]
)
def test_a_bad_grid_is_refused(world, options):
    with pytest.raises(pl.InvalidArgument):
        pl.Halo(world, **options)
