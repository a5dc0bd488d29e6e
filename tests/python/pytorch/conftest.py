"""A test with the mark `ranks(n)` runs on each of n processes, in a new process group.

Importing PyTorch takes seconds, so the processes serve one test after another.
"""

import datetime
import itertools
import os
import pickle
import threading
import traceback
from multiprocessing.connection import Client, Listener

import pytest
import torch
import torch.distributed as dist

import peerloom as pl
import peerloom.torch  # noqa: F401

PROCESSES = 4


def serve_tests(address):
    rank = int(os.environ["RANK"])
    with Client(address) as connection:
        connection.send(rank)
        while request := pickle.loads(connection.recv_bytes()):
            function, arguments, size, store = request
            try:
                timeout = datetime.timedelta(seconds=float(os.environ["PEERLOOM_TIMEOUT"]))
                dist.init_process_group("peerloom", f"file://{store}", timeout, size, rank)
                torch.manual_seed(0)
                function(**arguments)
                failure = None
            except BaseException:
                failure = f"rank {rank}: {traceback.format_exc()}"
            if dist.is_initialized():
                dist.distributed_c10d._abort_process_group() if failure else dist.destroy_process_group()
            connection.send(failure)


class Ranks:
    def __init__(self, folder):
        self.stores = (folder / f"store{number}" for number in itertools.count())
        with Listener(family="AF_UNIX", backlog=PROCESSES) as listener:
            address = listener.address
            self.job = threading.Thread(
                target=pl.spawn, args=(serve_tests, PROCESSES, [address]), daemon=True
            )
            self.job.start()
            self.connections = sorted(
                (listener.accept() for _ in range(PROCESSES)), key=lambda each: each.recv()
            )

    def run(self, function, arguments, size):
        request = (function, arguments, size, next(self.stores))
        for connection in self.connections[:size]:
            # Not `send`, whose pickler PyTorch has taught to share memory.
            connection.send_bytes(pickle.dumps(request))
        failures = [failure for connection in self.connections[:size] if (failure := connection.recv())]
        assert not failures, "\n".join(failures)

    def close(self):
        for connection in self.connections:
            connection.send(None)
        self.job.join()


@pytest.fixture(scope="session")
def ranks(tmp_path_factory):
    processes = Ranks(tmp_path_factory.mktemp("stores"))
    yield processes
    processes.close()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no CUDA device")
    return request.param


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    mark = pyfuncitem.get_closest_marker("ranks")
    if mark is None:
        return None
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    pyfuncitem._request.getfixturevalue("ranks").run(pyfuncitem.obj, arguments, mark.args[0])
    return True
