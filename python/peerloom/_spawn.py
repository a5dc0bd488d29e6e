"""Runs a function as the ranks of a job."""

import contextlib
import inspect
import io
import linecache
import marshal
import os
import pickle
import secrets
import signal
import socket
import subprocess
import sys
import threading
import time
import traceback
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any, TypeVar

import cloudpickle

from ._core import Group, create_id
from ._errors import GroupFailure, InvalidArgument, RankError
from ._start import init

Result = TypeVar("Result")

MOST_RANKS = 64
GRACE_SECONDS = 2.0
"""How long the other ranks have to report, once one has failed."""


@dataclass
class Outcome:
    rank: int
    result: Any = None
    failure: str | None = None
    """What follows "rank 3" in the message."""
    cause: BaseException | None = None
    follows: bool = False
    """Whether the failure may be no more than news of another rank's."""


@dataclass
class Task:
    function: Callable[..., Any]
    args: Sequence[Any]
    takes_group: bool
    options: dict[str, Any]

    def run(self, rank: int, joined: Callable[[Group], object], /, **how: Any) -> Outcome:
        try:
            if not self.takes_group:
                return Outcome(rank, self.function(*self.args))
            with init(**how, **self.options) as world:
                joined(world)
                return Outcome(rank, self.function(world, *self.args))
        except BaseException as error:
            return _raised(rank, "raised an exception", error)


def _raised(rank: int, what: str, error: BaseException) -> Outcome:
    frames = error.__traceback__.tb_next if error.__traceback__ else None
    text = "".join(traceback.format_exception(type(error), error, frames)).rstrip()
    follows = isinstance(error, GroupFailure) or type(error).__name__.startswith("Dist")
    return Outcome(rank, failure=f"{what}:\n\n{text}", cause=error, follows=follows)


def _binds(signature: inspect.Signature, *args: Any) -> bool:
    try:
        signature.bind(*args)
    except TypeError:
        return False
    return True


def _takes_group(function: Callable[..., Any], args: Sequence[Any], must: bool) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:
        return True
    if not _binds(signature, None, *args):
        return False
    first = next(iter(signature.parameters.values()))
    is_clear = must or first.name in ("world", "group") or first.kind == first.VAR_POSITIONAL
    if not is_clear and _binds(signature, *args):
        raise InvalidArgument(
            f"spawn: the function can be called with the group or without. If `{first.name}` is the group, "
            "name it `world`; if not, give all of the function's positional parameters in `args`"
        )
    return True


def _in_threads(task: Task, size: int) -> list[Outcome]:
    id = create_id()
    groups: list[Group] = []
    outcomes: list[Outcome] = []
    threads = [
        threading.Thread(
            target=lambda rank: outcomes.append(task.run(rank, groups.append, id=id, rank=rank, size=size)),
            args=(rank,),
            name=f"rank {rank}",
            daemon=True,
        )
        for rank in range(size)
    ]
    try:
        for thread in threads:
            thread.start()
        deadline = float("inf")
        for thread in threads:
            while thread.is_alive() and time.monotonic() < deadline:
                thread.join(0.1)
                if any(outcome.failure for outcome in outcomes):
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
    except BaseException as error:
        for group in groups:
            with contextlib.suppress(InvalidArgument):  # It has closed.
                group.abort(repr(error))
        # A thread that returns from a call while Python is ending would take the process down.
        deadline = time.monotonic() + GRACE_SECONDS
        while len(outcomes) < size and time.monotonic() < deadline:
            time.sleep(0.01)
        raise
    return outcomes.copy()


def _load_code(code: bytes, lines: list[str]) -> Any:
    loaded = marshal.loads(code)
    if lines:
        linecache.cache[loaded.co_filename] = (0, None, lines, loaded.co_filename)
    return loaded


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends code with its file's name, and a notebook's with its text, for the sake of tracebacks."""

    def reducer_override(self, value: Any) -> Any:
        if not isinstance(value, types.CodeType):
            return super().reducer_override(value)
        lines = [] if os.path.exists(value.co_filename) else linecache.getlines(value.co_filename)
        return _load_code, (marshal.dumps(value), lines)


def rank_main() -> None:
    """What a rank's process runs."""
    rank = int(os.environ["RANK"])
    os.set_inheritable(int(sys.argv[1]), False)
    parent = Connection(int(sys.argv[1]))
    sys.argv = parent.recv()
    payload = parent.recv_bytes()

    def follow_parent() -> None:
        wait([parent])
        os._exit(1)

    threading.Thread(target=follow_parent, daemon=True).start()
    try:
        outcome = pickle.loads(payload).run(rank, lambda group: None)
    except BaseException as error:
        outcome = _raised(rank, "could not load the function", error)
    try:
        value = cloudpickle.dumps((outcome.result, outcome.cause))
    except Exception as error:
        outcome = outcome if outcome.failure else _raised(rank, "could not send its result", error)
        value = pickle.dumps((None, None))
    parent.send((value, outcome.failure, outcome.follows))


def _launcher_variables(size: int) -> dict[str, str]:
    """As `peerloom run` sets them."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    return {
        "WORLD_SIZE": str(size),
        "LOCAL_WORLD_SIZE": str(size),
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(port),
        "PEERLOOM_JOB": secrets.token_hex(16),
    }


def _receive(rank: int, child: Connection, process: subprocess.Popen[bytes]) -> Outcome:
    with contextlib.suppress(EOFError, OSError):
        if child.poll():
            value, failure, follows = child.recv()
            try:
                result, cause = pickle.loads(value)
            except Exception as error:
                if not failure:
                    return _raised(rank, "sent a result that cannot be loaded", error)
                result = cause = None
            return Outcome(rank, result, failure, cause, follows)
    status = process.wait()
    if status < 0:
        return Outcome(rank, failure=f"was killed by signal {-status} ({signal.strsignal(-status)})")
    return Outcome(rank, failure=f"exited with status {status} before it had a result")


def _collect(ranks: list[tuple[Connection, subprocess.Popen[bytes]]]) -> list[Outcome]:
    outcomes: list[Outcome] = []
    running = dict(enumerate(ranks))
    deadline = float("inf")
    while running and time.monotonic() < deadline:
        # A rank's own children may keep its end open after it has died.
        ready = wait([child for child, _ in running.values()], 0.1)
        for rank, (child, process) in list(running.items()):
            if child in ready or process.poll() is not None:
                outcomes.append(_receive(rank, *running.pop(rank)))
                if outcomes[-1].failure:
                    deadline = min(deadline, time.monotonic() + GRACE_SECONDS)
    if not any(outcome.failure for outcome in outcomes):
        for _, process in ranks:
            process.wait()
    return outcomes


def _in_processes(task: Task, size: int) -> list[Outcome]:
    payload = io.BytesIO()
    _Pickler(payload).dump(task)
    path = list(map(str, sys.path))
    start = f"import sys; sys.path[:] = {path!r}; from {__name__} import rank_main; rank_main()"
    variables = os.environ | _launcher_variables(size)
    # An outer torchrun's would pass these ranks off as its own, and send PyTorch to its store.
    for name in ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE"):
        variables.pop(name, None)
    # As torchrun does, so that the ranks' libraries do not each start a thread for every core.
    variables.setdefault("OMP_NUM_THREADS", str(max(1, len(os.sched_getaffinity(0)) // size)))
    ranks: list[tuple[Connection, subprocess.Popen[bytes]]] = []
    try:
        for rank in range(size):
            ours, theirs = Pipe()
            with theirs:
                process = subprocess.Popen(
                    [sys.executable, "-u", "-c", start, str(theirs.fileno())],
                    env=variables | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                )
            ranks.append((ours, process))
        for child, _ in ranks:
            with contextlib.suppress(OSError):  # It has died, which `_collect` reports.
                child.send(sys.argv)
                child.send_bytes(payload.getbuffer())
        return _collect(ranks)
    finally:
        for child, process in ranks:
            process.kill()
            process.wait()
            child.close()


def spawn(
    function: Callable[..., Result],
    n: int,
    args: Sequence[Any] = (),
    *,
    threads: bool = False,
    **options: Any,
) -> list[Result]:
    """Calls `function(world, *args)` on each of `n` ranks, and returns their results in rank order.

    `world` is the ranks' group, made with the `options` of `init`. A function that has no parameter for it is
    called without, and can join by itself, through `init` or `torch.distributed`.

    Ranks are new processes, to which the function is sent with all that it refers to. With `threads` they are
    threads of this process, which is the fast way to share one GPU. If a rank fails, the others are ended and
    a `RankError` gives its traceback.
    """
    if not callable(function):
        raise InvalidArgument(f"spawn: {function!r} is not a function")
    if not isinstance(n, int) or not 1 <= n <= MOST_RANKS:
        raise InvalidArgument(f"spawn: a job has 1 to {MOST_RANKS} ranks, not {n!r}")
    if unknown := options.keys() - (inspect.signature(init).parameters.keys() - {"id", "rank", "size"}):
        raise InvalidArgument(f"spawn: there is no option {', '.join(sorted(unknown))}")
    task = Task(function, tuple(args), _takes_group(function, args, must=threads or bool(options)), options)
    if not task.takes_group and (threads or options):
        raise InvalidArgument(
            "spawn: with threads or options, the function must take the group as its first argument"
        )
    outcomes = (_in_threads if threads else _in_processes)(task, n)
    if failures := [outcome for outcome in outcomes if outcome.failure]:
        first = min(failures, key=lambda outcome: outcome.follows)
        raise RankError(f"rank {first.rank} {first.failure}", first.rank) from first.cause
    results = {outcome.rank: outcome.result for outcome in outcomes}
    return [results[rank] for rank in range(n)]
