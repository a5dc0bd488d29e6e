"""Each call of a group, on each backend."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import peerloom as pl


def upload(world, values, dtype="float32"):
    values = np.asarray(values, dtype)
    array = world.device.empty(values.shape, dtype)
    world.copy(array, values)
    return array


def expect(array, values):
    assert_array_equal(array.to_numpy(), values)


def test_reductions(backend):
    def rank(world):
        mine = [world.rank + 1, 10]
        data = upload(world, mine)
        world.all_reduce(data)
        expect(data, [3, 20])
        world.all_reduce(upload(world, mine), op="max", out=data)
        expect(data, [2, 10])
        world.all_reduce(upload(world, mine), out=data, factor=0.5)
        expect(data, [1.5, 10])
        world.all_reduce(upload(world, mine), out=data, factor=upload(world, [world.rank]))
        expect(data, [2, 10])
        world.reduce_scatter(upload(world, mine), data[:1])
        expect(data[0], [3, 20][world.rank])
        data = upload(world, mine)
        world.reduce(data, root=1)
        expect(data, [mine, [3, 20]][world.rank])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_collectives_that_move(backend):
    def rank(world):
        me = world.rank
        out = upload(world, [0, 0])
        world.all_gather(upload(world, [me + 5]), out)
        expect(out, [5, 6])
        data = upload(world, [10 * me, 10 * me + 1])
        world.all_to_all(data)
        expect(data, [me, 10 + me])
        world.broadcast(data, root=1)
        expect(data, [1, 11])
        world.scatter(data if me == 0 else None, out[:1])
        expect(out[:1], [[1], [11]][me])
        world.gather(upload(world, [7 + me]), out if me == 0 else None)
        expect(out, [[7, 8], [11, 6]][me])
        three = upload(world, [0, 0, 0])
        world.all_gather_v(upload(world, [me] * (me + 1)), three, [1, 2])
        expect(three, [0, 1, 1])
        world.all_to_all_v(upload(world, [me, me + 2, me + 4]), [2 - me, 1 + me], three, [2 - me, 1 + me])
        expect(three, [[0, 2, 1], [4, 3, 5]][me])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_one_sided_calls_and_messages(backend):
    def rank(world):
        me, peer = world.rank, 1 - world.rank
        data, words = world.empty((2, 3), "int32"), world.empty(2, "uint64")
        world.put_signal(data[1], upload(world, [me, 4, 5], "int32"), words[0], 7, peer)
        world.wait_signal(words[0], "==", 7)
        expect(data, [[0, 0, 0], [peer, 4, 5]])
        expect(data.peer(peer)[1, ::-2], [5, me])
        world.barrier()
        world.put(data[0, :1], upload(world, [9], "int32"), peer)
        world.signal(words[1], 2, peer, op="add")
        world.wait_signal(words[1], ">=", 2)
        mine = upload(world, [0, 0, 0], "int32")
        world.get(mine, data[0], peer)
        expect(mine, [9, 0, 0])

        world.send(upload(world, [1, 2, 3], "int32"), 1) if me == 0 else world.receive(mine, 0)
        expect(mine, [[9, 0, 0], [1, 2, 3]][me])
        world.send_receive([(upload(world, [me], "int32"), peer)], [(mine[2:], peer)])
        expect(mine[2], peer)

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_a_call_on_a_stream_keeps_its_arrays(backend):
    def rank(world):
        out = upload(world, [0])
        world.all_reduce(upload(world, [2]), out=out, stream=world.stream)
        world.synchronize()
        expect(out, [4])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_memory_of_one_rank_becomes_symmetric(backend):
    def rank(world):
        part = world.rendezvous(upload(world, [world.rank, world.rank + 2, 9])[world.rank :][:2])
        world.barrier()
        expect(part.peer(1 - world.rank), [[3, 9], [0, 2]][world.rank])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_subgroups_and_hosts():
    def rank(world):
        part = world.split(None if world.rank == 0 else 0, -world.rank)
        return part and (part.rank, part.size), world.host(world.rank)

    assert pl.spawn(rank, 3, threads=True, pose_hosts=[2, 1]) == [(None, 0), ((1, 2), 0), ((0, 2), 1)]


def test_a_mismatch_shows_both_calls_and_reaches_the_callback():
    heard = []

    def rank(world):
        with pytest.raises(pl.Mismatch, match="count 1.*count 2|count 2.*count 1"):
            world.all_reduce(np.zeros(world.rank + 1))
        assert isinstance(world.status(), pl.Mismatch)

    pl.spawn(rank, 2, threads=True, on_failure=heard.append)
    assert heard and all(isinstance(error, pl.Mismatch) for error in heard)


def test_the_timeout_can_be_changed(world):
    world.timeout = 0.05
    with pytest.raises(pl.Timeout, match="0.05 s"):
        world.wait_signal(world.empty(1, "uint64"), "!=", 0)


def test_a_closed_group_refuses_calls_but_its_arrays_live_on():
    with pl.init() as world:
        array = world.empty(3)
    with pytest.raises(pl.InvalidArgument, match="closed"):
        world.barrier()
    expect(array, [0, 0, 0])


def test_the_backend_comes_from_the_setting_unless_it_is_given(monkeypatch):
    monkeypatch.setenv("PEERLOOM_BACKEND", "abacus")
    with pytest.raises(pl.InvalidArgument, match="abacus.*cpu, cuda, sycl"):
        pl.init()
    assert pl.init("CPU").device == pl.Device()


@pytest.mark.parametrize(
    "options",
    [
        {"rank": 0},
        {"id": b"short", "rank": 0, "size": 1},
        {"timeout": -1},
        {"timeout": "soon"},
        {"max_blocks": 1.5},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(pl.InvalidArgument):
        pl.init(**options)
