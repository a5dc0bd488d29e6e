"""Starting ranks, and ending them."""

import os
import signal
import subprocess
import sys
import textwrap
import threading
import time

import numpy as np
import pytest

import peerloom as pl

either = pytest.mark.parametrize("threads", [False, True])


@either
def test_results_come_back_in_rank_order(threads):
    offset = 10

    def rank(world, scale):
        data = np.full(2, world.rank)
        world.all_reduce(data)
        return world.rank, (data * scale + offset).tolist()

    assert pl.spawn(rank, 3, [2], threads=threads) == [(rank, [16, 16]) for rank in range(3)]


def test_a_function_may_join_by_itself():
    assert pl.spawn(lambda: pl.init().rank, 2) == [0, 1]


@either
def test_the_rank_at_fault_is_named_with_its_traceback(threads):
    def rank(world):
        if world.rank == 2:
            raise KeyError("the cause")
        world.barrier()

    with pytest.raises(pl.RankError, match=r'(?s)rank 2 raised.*raise KeyError\("the cause"\)') as caught:
        pl.spawn(rank, 3, threads=threads)
    assert caught.value.rank == 2 and isinstance(caught.value.__cause__, KeyError)


def test_a_failure_does_not_wait_for_a_thread_that_is_busy_elsewhere():
    done = threading.Event()
    with pytest.raises(pl.RankError, match="rank 1"):
        pl.spawn(lambda world: 1 / 0 if world.rank else done.wait(), 2, threads=True)
    done.set()


def test_a_default_does_not_shift_the_arguments():
    assert pl.spawn(lambda world, steps=1: steps, 1, [5]) == [5]
    with pytest.raises(pl.InvalidArgument, match="`steps` is the group"):
        pl.spawn(lambda steps, rate=0.1: steps, 1, [5])


def test_a_killed_rank_is_named_and_the_others_are_ended():
    def rank(world):
        if world.rank == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        world.barrier() if world.rank == 0 else time.sleep(600)

    with pytest.raises(pl.RankError, match="rank 1 was killed by signal 9"):
        pl.spawn(rank, 3)


def test_a_result_that_cannot_be_sent_is_an_error():
    with pytest.raises(pl.RankError, match="(?s)could not send its result.*to_numpy"):
        pl.spawn(lambda world: world.empty(1), 1)


@pytest.mark.parametrize(("n", "options"), [(0, {}), (65, {}), (1, {"colour": 1})])
def test_a_bad_call_is_refused(n, options):
    with pytest.raises(pl.InvalidArgument):
        pl.spawn(print, n, **options)


def test_a_wait_lets_other_threads_run_but_not_call(world):
    word = world.empty(1, "uint64")
    waiter = threading.Thread(target=world.wait_signal, args=(word, "==", 1))
    waiter.start()
    with pytest.raises(pl.InvalidArgument, match="another call"):
        while True:
            time.sleep(0.01)
            world.synchronize()
    np.asarray(word)[0] = 1
    waiter.join()


WAITS = {
    "a signal": "world.wait_signal(word, '==', 1)",
    "a stream": "world.wait_signal(word, '==', 1, stream=world.stream); world.synchronize()",
    "a replaced handler": "signal.signal(signal.SIGINT, signal.default_int_handler); "
    "world.wait_signal(word, '==', 1)",
    "start-up": "pl.init('cpu', id=pl.create_id(), rank=0, size=2)",
    "threads": "pl.spawn(lambda w: w.wait_signal(w.empty(1, 'uint64'), '==', 1), 2, threads=True)",
    "processes": "pl.spawn(lambda: time.sleep(600), 2)",
}


def interrupt(backend, wait):
    script = f"""
        import os, signal, threading, time, peerloom as pl
        signal.signal(signal.SIGINT, signal.default_int_handler)
        world = pl.init({backend!r}, timeout=600)
        word = world.empty(1, "uint64")
        threading.Timer(1, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {WAITS[wait]}
        except KeyboardInterrupt:
            print("interrupted")
    """
    result = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script)], capture_output=True, text=True, timeout=100
    )
    assert (result.stdout, result.returncode) == ("interrupted\n", 0), result.stderr


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_ends_a_wait(wait):
    interrupt("cpu", wait)


@pytest.mark.parametrize("wait", ["a signal", "a stream"])
def test_ctrl_c_ends_a_wait_on_a_device(kernel_backend, wait):
    interrupt(kernel_backend, wait)


def test_a_script_that_ends_with_its_group_open_harms_no_peer():
    script = """
        import time, numpy, peerloom as pl
        world = pl.init()
        world.all_reduce(numpy.ones(1))
        time.sleep(0.5 * world.rank)
        assert world.status() is None
    """
    command = [
        sys.executable,
        "-m",
        "peerloom",
        "run",
        "-n",
        "2",
        "--",
        sys.executable,
        "-c",
        textwrap.dedent(script),
    ]
    subprocess.run(command, check=True, timeout=100)


def test_a_killed_parent_leaves_no_rank():
    script = "import os, time, peerloom as pl; pl.spawn(lambda world: (os.write(1, b'.'), time.sleep(60)), 2)"
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        assert parent.stdout.read(2) == b".."
        parent.kill()
        # It returns once no process is left to hold the pipe.
        assert parent.communicate(timeout=30)[0] == b""
