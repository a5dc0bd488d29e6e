"""Each call of a group, on each backend."""

import datetime
import fcntl
import json
import os
import resource
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import ml_dtypes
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
    world.timeout = datetime.timedelta(minutes=1)
    assert world.timeout == 60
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
    assert pl.init("CPU").device == pl.Device("cpu")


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


def test_half_precision_is_rounded_once_at_any_length(backend):
    def rank(world):
        own = 256 if world.rank == 0 else 1
        for count in (1, 500_009):
            data = upload(world, np.full(count + 2, own), ml_dtypes.bfloat16)
            world.all_reduce(data[1:-1])
            assert_array_equal(data.to_numpy().astype("float32"), np.r_[own, np.full(count, 264), own])

    pl.spawn(rank, 8, threads=True, backend=backend)


def test_any_bits_pass_through(backend):
    bits = np.array([0x7F800001, 0xFFFFFFFF, 0x80000000, 1], "uint32")

    def rank(world):
        out = upload(world, [0] * 4)
        world.all_gather(upload(world, bits.view("float32").reshape(2, 2)[world.rank]), out)
        assert_array_equal(out.to_numpy().view("uint32"), bits)

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_two_groups_work_on_two_threads(backend):
    def work(group, data, times):
        for _ in range(times):
            group.all_reduce(data)

    def rank(world):
        groups, arrays = [world, world.split(0)], [upload(world, [1]), upload(world, [3])]
        list(map(work, groups, arrays, [1, 1]))  # First calls load kernels, so they go one after another.
        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, groups, arrays, [20, 20]))
        expect(arrays[0], [1 << 21])
        expect(arrays[1], [3 << 21])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_hosts_use_the_network_and_have_no_view_of_each_other():
    def rank(world):
        own = world.empty(1)
        world.all_reduce(upload(world, [1]), out=own)
        expect(own, [2])
        with pytest.raises(pl.InvalidArgument, match="another host"):
            own.peer(1 - world.rank)

    pl.spawn(rank, 2, threads=True, pose_hosts=1)


def test_a_trace_has_each_rank_s_calls(tmp_path):
    pl.spawn(lambda world: world.all_reduce(np.ones(3)), 2, threads=True, trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text().rstrip(",\n") + "]")
    calls = sorted((event["pid"], event["args"]["call"]) for event in events if event["name"] == "all_reduce")
    assert calls == [(pid, "all_reduce(count 3, float64, sum)") for pid in (1, 2)]


def test_a_fork_harms_nobody_and_does_not_hide_a_death(backend, tmp_path):
    def rank(world):
        data = upload(world, [1])
        world.all_reduce(data)
        if world.rank == 1:
            for seconds in (0, 2):
                if os.fork() == 0:
                    time.sleep(seconds)
                    os._exit(0)
            time.sleep(0.3)  # Long enough for a peer to take the first child's exit for this rank's.
        world.all_reduce(data)
        expect(data, [4])
        if world.rank == 1:
            time.sleep(0.2)
            (tmp_path / "died").write_text(str(time.monotonic()))
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(pl.PeerLost, match="rank 1"):
            world.all_reduce(data)
        (tmp_path / "noticed").write_text(str(time.monotonic()))

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 2, backend=backend)
    assert float((tmp_path / "noticed").read_text()) - float((tmp_path / "died").read_text()) < 1


def test_the_survivors_of_a_killed_rank_go_on(tmp_path):
    def rank(world):
        if world.rank == 1:
            time.sleep(0.2)
            os.kill(os.getpid(), signal.SIGKILL)
        with pytest.raises(pl.PeerLost, match="rank 1") as caught:
            world.barrier()
        assert caught.value.ranks == (1,)
        with world.shrink() as rest:
            rest.all_gather(np.array([world.rank]), before := np.array([-1, -1]))
            (tmp_path / str(rest.rank)).write_text(f"{world.rank} of {before}")

    with pytest.raises(pl.RankError, match="rank 1 was killed"):
        pl.spawn(rank, 3)
    assert [(tmp_path / rank).read_text() for rank in "01"] == ["0 of [0 2]", "2 of [0 2]"]


@pytest.mark.parametrize("threads", [False, True])
def test_a_timeout_shows_a_rank_that_waits_in_a_subgroup(threads):
    def rank(world):
        with world.split(0) as subgroup:
            if world.rank == 1:
                world.timeout = 0.5
                line = r"rank 0: in all_reduce\(count 3, float32, sum\) of another group, waiting for rank 1"
                with pytest.raises(pl.Timeout, match=line):
                    world.barrier()
            subgroup.all_reduce(np.ones(3, "float32"))
        with pytest.raises(pl.Timeout):
            world.barrier()

    pl.spawn(rank, 2, threads=threads)


def test_random_calls_stay_exact_with_random_delays(backend):
    def rank(world):
        draws, delays = np.random.default_rng(0), np.random.default_rng(1 + world.rank)
        for turn in range(30):
            values = turn + np.arange(draws.choice([1, 77, 5_000]), dtype="float32")
            data = upload(world, values + world.rank)
            time.sleep(delays.choice([0, 0, 0.01]))
            if draws.random() < 0.5:
                world.all_reduce(data)
                expect(data, 2 * values + 1)
            else:
                world.broadcast(data, root=1)
                expect(data, values + 1)

    pl.spawn(rank, 2, backend=backend)


def test_a_count_may_exceed_31_bits():
    with pl.init() as world:
        data, result = np.zeros(2**31 + 3, np.uint8), np.zeros(2**31 + 3, np.uint8)
        data[-1] = 7
        world.all_reduce(data, out=result)
        assert result[-1] == 7


def test_a_peer_s_array_outlives_its_process(backend, tmp_path):
    def rank(world):
        life = os.open(tmp_path / "life", os.O_CREAT | os.O_RDWR)
        if world.rank == 0:
            fcntl.flock(life, fcntl.LOCK_EX)
        own = world.empty(2)
        world.copy(own, np.full(2, world.rank + 5, "float32"))
        world.barrier()
        if world.rank == 1:
            fcntl.flock(life, fcntl.LOCK_EX)  # It is free once rank 0's process has ended.
            expect(own.peer(0), [5, 5])

    pl.spawn(rank, 2, backend=backend)


def test_one_rank_s_lack_of_memory_is_an_error_on_all():
    def rank(world):
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if world.rank == 1:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        with pytest.raises(pl.OutOfMemory, match="rank 1"):
            world.empty(1 << 20)
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        world.all_reduce(world.empty(1 << 20))

    pl.spawn(rank, 2)


def test_errors_of_each_backend(backend):
    def rank(world):
        with pytest.raises(pl.InvalidArgument, match="not contiguous"):
            world.all_reduce(world.empty((4, 4))[:, 1])
        with pytest.raises(pl.OutOfMemory):
            world.empty(1 << 45)
        data = upload(world, [1, 1])
        world.all_reduce(data)
        with pytest.raises(pl.Mismatch, match="count 1.*count 2|count 2.*count 1"):
            world.barrier()  # The failure may reach a rank that is still in here.
            world.all_reduce(data[: world.rank + 1])

    pl.spawn(rank, 2, threads=True, backend=backend)


def test_arrays_views_and_groups_give_back_what_they_took(world):
    # Each allocation holds a descriptor, so these count memory too.
    before = len(os.listdir("/proc/self/fd"))
    for _ in range(10_000):
        world.all_reduce(np.from_dlpack(world.empty(4).peer(0)), stream=world.stream)
    for _ in range(100):
        world.split(0).barrier()
    world.synchronize()
    assert len(os.listdir("/proc/self/fd")) <= before + 8
