# scripts/stubs.py writes this file.

from collections.abc import Callable, Mapping, Sequence
from typing import Any, overload

import peerloom._errors

class Device:
    """One device of a backend. The CPU backend has one, the host."""

    def __init__(self, backend: str, index: int = 0) -> None:
        """Raises `Unavailable`, with the reason, if there is no such device."""

    @staticmethod
    def count(backend: str) -> int:
        """How many devices the backend has: 0 if it is unavailable."""

    @property
    def backend(self) -> str: ...
    @property
    def index(self) -> int: ...
    @property
    def name(self) -> str: ...
    @property
    def is_gpu(self) -> bool:
        """False for the host's own cores, under whichever backend."""

    @property
    def target(self) -> str:
        """What kernels are compiled for, such as 'sm_90'."""

    def partition(self, compute_units: int) -> list[Device]:
        """
        Splits a SYCL device into new sub-devices of so many compute units each.
        """

    def empty(self, shape: object, dtype: object = "float32", *, channels_last: bool = False) -> Array:
        """
        An array of this rank alone, with unspecified contents. `Group.rendezvous` can make it symmetric.
        """

    def copy(self, to: object, source: object, *, stream: object | None = None) -> None:
        """Copies between the host and the device, either way, or within either."""

    def __eq__(self, other: object | None) -> bool: ...
    def __hash__(self) -> int: ...
    def __str__(self) -> str: ...
    def __repr__(self) -> str: ...

class Array:
    """
    A view of memory that Peerloom has allocated, which it keeps alive.

    NumPy, PyTorch and CuPy take it with no copy, through their `from_dlpack`.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...
    @property
    def strides(self) -> tuple[int, ...]:
        """In elements."""

    @property
    def dtype(self) -> str: ...
    @property
    def itemsize(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def nbytes(self) -> int: ...
    @property
    def device(self) -> Device: ...
    @property
    def is_symmetric(self) -> bool: ...
    @property
    def address(self) -> int:
        """Of the first element, as the device sees it."""

    def peer(self, rank: int) -> Array:
        """The same elements in the copy of a rank on this host."""

    def __getitem__(self, index: object) -> Array:
        """A view, by integers and slices."""

    def _span(self, first: int, count: int) -> Array: ...
    def __len__(self) -> int: ...
    def to_numpy(self) -> Any:
        """A copy on the host."""

    def __array__(self, dtype: object | None = None, copy: bool | None = None) -> object: ...
    def __dlpack__(self, **keywords: Any) -> Any: ...
    def __dlpack_device__(self) -> tuple[int, int]: ...
    def __getstate__(self) -> None: ...
    def __repr__(self) -> str: ...

class Finding:
    """One thing that is wrong with a plan."""

    @property
    def kind(self) -> str:
        """
        'malformed', 'bounds', 'deadlock', 'unbalanced', 'race' or 'wrong_result'.
        """

    @property
    def message(self) -> str: ...
    @property
    def places(self) -> list[tuple[int, int, int]]:
        """The rank, worker and step of each step that the message speaks of."""

    def __repr__(self) -> str: ...

class Report:
    """
    What the verifier found: a plan's faults, or else its costs. It is true if the plan is sound.
    """

    class Traffic:
        """Data that leaves a rank, pushed or pulled."""

        @property
        def chunks(self) -> int:
            """From all ranks together."""

        @property
        def messages(self) -> float:
            """The same, as a multiple of the message."""

        def __repr__(self) -> str: ...

    @property
    def sound(self) -> bool: ...
    @property
    def findings(self) -> list[Finding]: ...
    @property
    def rank_order(self) -> bool:
        """Whether every reduction goes in rank order."""

    @property
    def roundings(self) -> int:
        """The most reduce steps that any element passes through."""

    @property
    def chunks_sent(self) -> list[int]:
        """For each rank."""

    @property
    def between_ranks(self) -> Report.Traffic:
        """What leaves all ranks together."""

    @property
    def between_hosts(self) -> Report.Traffic:
        """The part of that which leaves a host."""

    @property
    def longest_wait_chain(self) -> int:
        """The most signals in a round that follow one another."""

    def __bool__(self) -> bool: ...
    def __repr__(self) -> str: ...

class Plan:
    """
    What runs: each rank's steps, with all their synchronisation. A notebook draws it.
    """

    @staticmethod
    def built_in(
        collective: str, algorithm: str, ranks: int, *, root: int = 0, ranks_per_host: int | None = None
    ) -> Plan:
        """The plan of an algorithm that `peerloom info` lists."""

    @staticmethod
    def from_file(path: object) -> Plan:
        """Reads Peerloom's format or MSCCL++'s."""

    @staticmethod
    def from_json(json: str) -> Plan:
        """As `from_file`, from text."""

    @property
    def name(self) -> str: ...
    @property
    def collective(self) -> str | None:
        """None for a custom collective."""

    @property
    def ranks(self) -> int: ...
    @property
    def root(self) -> int: ...
    @property
    def workers(self) -> int: ...
    @property
    def modes(self) -> str: ...
    def verify(self) -> Report:
        """
        Proves that the plan ends and gives its result, or says why it does not.
        """

    def renamed(self, name: str) -> Plan: ...
    def fold(self, workers: int) -> Plan:
        """The same steps on at most so many workers a rank."""

    def listing(self) -> str:
        """Each rank's steps, one a line, and then the findings or the costs."""

    def svg(self) -> str:
        """
        A timeline with a lane for each worker, an arrow for each transfer, and findings in red.
        """

    def _repr_svg_(self) -> str: ...
    def to_json(self) -> str: ...
    def save(self, path: object) -> None: ...
    def __getstate__(self) -> str: ...
    def __setstate__(self, arg: str, /) -> None: ...
    def __repr__(self) -> str: ...

class Chunk:
    """A part of one rank's input, output or scratch. A `Program` names them."""

    @property
    def rank(self) -> int: ...
    @property
    def buffer(self) -> str: ...
    @property
    def index(self) -> int: ...
    def __eq__(self, other: object | None) -> bool: ...
    def __hash__(self) -> int: ...
    def __repr__(self) -> str: ...

class Program:
    """
    An algorithm, as dataflow over chunks. It means what it would if its operations ran in turn.
    """

    def __init__(
        self,
        name: str,
        collective: str,
        ranks: int,
        *,
        split: int = 1,
        root: int = 0,
        modes: str = "both",
        hosts: Sequence[int] | None = None,
    ) -> None:
        """
        Each block of the input and output is cut into `split` chunks. `modes` may be 'in_place' or 'out_of_place'.
        """

    @staticmethod
    def custom(
        name: str,
        ranks: int,
        *,
        input_blocks: int = 1,
        output_blocks: int = 1,
        in_place: bool = False,
        split: int = 1,
        hosts: Sequence[int] | None = None,
    ) -> Program:
        """A collective that the program defines for itself, with `require`."""

    @property
    def ranks(self) -> int: ...
    def peers_of(self, rank: int) -> list[int]:
        """The other ranks, from rank + 1 round."""

    def ranks_by_host(self) -> list[list[int]]: ...
    def input(self, rank: int, index: int = 0) -> Chunk: ...
    def output(self, rank: int, index: int = 0) -> Chunk: ...
    def scratch(self, rank: int, index: int = 0) -> Chunk: ...
    def slot(self, owner: int, peer: int) -> Chunk:
        """The scratch chunk that `owner` keeps for `peer`."""

    def temporary(self, rank: int) -> Chunk:
        """A scratch chunk that the program has not used yet."""

    def copy(self, source: Chunk, to: Chunk, transfer: str = "push", *, worker: int | None = None) -> None:
        """
        Between two ranks, the source's pushes, or with 'pull' the destination's pulls.
        """

    def reduce(self, sources: Sequence[Chunk], into: Chunk, *, worker: int | None = None) -> None:
        """
        The rank of `into` combines the sources from left to right, wherever they are, and rounds once.
        """

    def reduce_in_rank_order(self, source_of: Callable[[int], Chunk], into: Chunk) -> None:
        """Reduces `source_of(0)`, `source_of(1)`, ... up to the last rank."""

    def send(self, source: Chunk, rank: int) -> Chunk:
        """Returns a chunk of `rank` with the value of `source`."""

    def reduce_at(self, rank: int, terms: Sequence[Chunk]) -> Chunk:
        """
        Sends the terms to `rank`, and returns the chunk there that holds them combined.
        """

    def require(self, output: Chunk, inputs: Sequence[Chunk]) -> None:
        """
        Defines a custom collective: after a call, `output` holds the `inputs` combined.
        """

    def lower(
        self,
        *,
        protocol: str = "signals",
        pipelined: bool = False,
        workers: int = 1,
        depth: int = 0,
        reuse_scratch: bool = False,
        threads: int = 0,
        replicas: int = 0,
        piece_bytes: int = 0,
    ) -> Plan:
        """
        Adds the synchronisation. No option changes the result, and 0 leaves a choice to Peerloom.
        """

    def verify(self) -> Report:
        """Verifies the plan that `lower()` gives."""

    def _repr_svg_(self) -> str: ...

class Source:
    """Device code, and all that is needed to compile it."""

    def __init__(
        self,
        text: str,
        *,
        name: str = "source",
        headers: Mapping[str, str] | None = None,
        include_dirs: Sequence[object] = (),
        options: Sequence[str] = (),
        instantiations: Sequence[str] = (),
    ) -> None:
        """
        `headers` are texts by name, `options` words such as '-DTILE=16', and `instantiations` kernel
        templates such as 'scale<float>'.
        """

    @staticmethod
    def from_file(
        path: object,
        *,
        headers: Mapping[str, str] | None = None,
        include_dirs: Sequence[object] = (),
        options: Sequence[str] = (),
        instantiations: Sequence[str] = (),
    ) -> Source:
        """The file's text, with its folder as the first include folder."""

    @property
    def name(self) -> str: ...
    @property
    def text(self) -> str: ...

class Peers:
    """
    The argument by which a kernel reaches a symmetric array on every rank.
    """

class Kernel:
    """A kernel of a bundle."""

    @property
    def name(self) -> str: ...
    def launch(
        self,
        device: Device,
        blocks: object,
        threads: object,
        arguments: object = (),
        *,
        shared_bytes: int = 0,
        stream: object | None = None,
    ) -> None:
        """
        Arrays are passed as pointers, an int as int32 if it fits, and a float as float32. For other types
        give a scalar of NumPy's or ctypes', and for a struct a ctypes one or its bytes.
        """

class Bundle:
    """
    A source, compiled for a set of devices and loaded on them.

    Its `options` are those of `init`, of which the cache, the timeout and the log count.
    """

    @staticmethod
    def build(source: Source, devices: Sequence[Device], **options: Any) -> Bundle:
        """Compiles, unless the cache has it. Raises `CompileError`."""

    @staticmethod
    def build_for_targets(source: Source, backend: str, targets: Sequence[str], **options: Any) -> Bundle:
        """Compiles ahead of time for targets such as 'sm_90', with no device."""

    def load(self, devices: Sequence[Device], **options: Any) -> Bundle:
        """A bundle of the same binaries for these devices."""

    def save(self, path: object) -> None: ...
    def to_bytes(self) -> bytes: ...
    @staticmethod
    def from_file(path: object) -> Bundle:
        """
        What was saved, for no device yet. It is code, so take it only from where you would take a program.
        """

    @staticmethod
    def from_bytes(data: bytes) -> Bundle: ...
    def kernel(self, name: str) -> Kernel: ...
    @property
    def kernel_names(self) -> list[str]: ...
    @property
    def backend(self) -> str: ...
    @property
    def devices(self) -> list[Device]: ...
    @property
    def targets(self) -> list[str]: ...
    def binary(self, target: str) -> bytes:
        """A cubin, PTX or SPIR-V."""

    @property
    def log(self) -> str:
        """The compiler's warnings."""

    @property
    def origin(self) -> str:
        """
        The dearest thing that was needed: 'bundle', 'memory', 'disk', 'compiler' or 'saved'.
        """

class Group:
    """
    One rank's end of a group of 1 to 64 ranks. `init` and `spawn` make one.

    All ranks make the collective calls in the same order, and one thread at a time uses a group.
    A call on GPU arrays of PyTorch or CuPy is enqueued on that library's current stream. Any other
    returns when it is done, unless it is given a `stream`.
    """

    @property
    def rank(self) -> int: ...
    @property
    def size(self) -> int: ...
    @property
    def device(self) -> Device: ...
    @property
    def stream(self) -> int:
        """The address of a stream that the group owns."""

    def host(self, rank: int) -> int:
        """The host that a rank is on, numbered from 0."""

    @property
    def timeout(self) -> float:
        """
        How many seconds any wait of this rank may last. It may be set to a `timedelta` too.
        """

    @timeout.setter
    def timeout(self, arg: object, /) -> None: ...
    def split(self, color: int | None, key: int = 0) -> Group | None:
        """
        Collective. Ranks with the same colour form a group, ordered by key and then by rank.

        A rank whose colour is None or negative joins none.
        """

    def shrink(self, excluded: Sequence[int] = ()) -> Group:
        """
        Collective among the ranks that live, have not closed the group and are not `excluded`, even after a failure.

        They form a new group, in their order.
        """

    def synchronize(self, stream: object | None = None) -> None:
        """
        Waits for this rank's enqueued calls, and for all else on `stream`. Raises if the group has failed.
        """

    def status(self) -> peerloom._errors.GroupFailure | None:
        """The group's failure, or None while all is well. Any thread may ask."""

    def abort(self, reason: str) -> None:
        """
        Fails the group on all ranks, which ends their waits. Any thread may call it.
        """

    def close(self) -> None:
        """
        Waits for enqueued calls, leaves the group, and raises a failure that no call has raised yet.
        """

    def __enter__(self) -> Group: ...
    def __exit__(self, type: object | None, error: object | None, traceback: object | None) -> None:
        """Closes the group. An exception aborts it first."""

    def __repr__(self) -> str: ...
    def empty(self, shape: object, dtype: object = "float32", *, channels_last: bool = False) -> Array:
        """Collective. Allocates a symmetric array, which starts as zeros."""

    def rendezvous(self, array: object) -> Array:
        """
        Collective. Makes any contiguous part of Peerloom's memory, or of a SHMEM heap, symmetric in this group.
        """

    def copy(self, to: object, source: object, *, stream: object | None = None) -> None:
        """
        Copies between the host and this rank's device, either way, or within either.
        """

    def all_reduce(
        self,
        array: object,
        op: str = "sum",
        *,
        out: object | None = None,
        factor: object | None = None,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """
        Combines the ranks' arrays, in place or into `out`.

        `op` is 'sum', 'product', 'min', 'max' or 'average'. In a sum, each rank's array may first be
        multiplied by its `factor`: a number, or an array of one element.
        """

    def reduce_scatter(
        self,
        array: object,
        out: object,
        op: str = "sum",
        *,
        factor: object | None = None,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """As `all_reduce`, but `out` gets only this rank's block of the result."""

    def reduce(
        self,
        array: object,
        op: str = "sum",
        root: int = 0,
        *,
        out: object | None = None,
        factor: object | None = None,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """As `all_reduce`, but only the root gets the result."""

    def all_gather(
        self, array: object, out: object, *, algorithm: str | None = None, stream: object | None = None
    ) -> None:
        """
        `out` gets every rank's array, in rank order. The array may be this rank's part of `out`.
        """

    def all_to_all(
        self,
        array: object,
        *,
        out: object | None = None,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """Block r of the array goes to rank r, in place or into `out`."""

    def broadcast(
        self,
        array: object | None,
        root: int = 0,
        *,
        out: object | None = None,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """Every rank gets the root's array, in place or in `out`."""

    def gather(
        self,
        array: object,
        out: object | None,
        root: int = 0,
        *,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """
        The root's `out` gets every rank's array. On the other ranks it may be None.
        """

    def scatter(
        self,
        array: object | None,
        out: object,
        root: int = 0,
        *,
        algorithm: str | None = None,
        stream: object | None = None,
    ) -> None:
        """
        Rank r's `out` gets block r of the root's array. On the other ranks that may be None.
        """

    def all_gather_v(
        self, array: object, out: object, counts: Sequence[int], *, stream: object | None = None
    ) -> None:
        """As `all_gather`, where rank r gives `counts[r]` elements."""

    def all_to_all_v(
        self,
        array: object,
        counts: Sequence[int],
        out: object,
        out_counts: Sequence[int],
        *,
        stream: object | None = None,
    ) -> None:
        """
        Sends `counts[r]` elements to rank r, and gets `out_counts[r]` from it.
        """

    def barrier(self, *, stream: object | None = None) -> None:
        """After it, every rank sees what any rank wrote before it."""

    def add_algorithm(self, plan: Plan) -> None:
        """Collective. Verifies the plan, and lets calls name it by `plan.name`."""

    def set_default(
        self, collective: str, algorithm: str, min_bytes: int = 0, max_bytes: int | None = None
    ) -> None:
        """
        Collective. Makes an algorithm the default for the calls whose larger buffer is of such a size.
        """

    def run(
        self,
        algorithm: str,
        array: object,
        op: str = "sum",
        *,
        out: object | None = None,
        stream: object | None = None,
    ) -> None:
        """Calls the custom collective that was added under the name `algorithm`."""

    def all_gather_matmul(
        self,
        a: object,
        b: object,
        *,
        out: object,
        bias: object | None = None,
        activation: str | None = None,
        gathered: object | None = None,
        tf32: bool = False,
        tile: tuple[int, int] | None = None,
        stream: object | None = None,
    ) -> object:
        """
        Multiplies all ranks' `a`, one below the other, by `b`. `gathered` gets those rows. Returns `out`.
        """

    def matmul_reduce_scatter(
        self,
        a: object,
        b: object,
        *,
        out: object,
        bias: object | None = None,
        activation: str | None = None,
        tf32: bool = False,
        tile: tuple[int, int] | None = None,
        stream: object | None = None,
    ) -> object:
        """
        Sums all ranks' `a @ b`, and gives each its share of the rows. Returns `out`.
        """

    def matmul_all_reduce(
        self,
        a: object,
        b: object,
        *,
        out: object,
        bias: object | None = None,
        activation: str | None = None,
        tf32: bool = False,
        tile: tuple[int, int] | None = None,
        stream: object | None = None,
    ) -> object:
        """Sums all ranks' `a @ b`. Returns `out`."""

    def all_reduce_rms_norm(
        self,
        array: object,
        residual: object,
        weight: object,
        *,
        out: object | None = None,
        epsilon: float = 1e-06,
        stream: object | None = None,
    ) -> object:
        """
        Adds the sum of all ranks' `array` to `residual`, and returns its norm in `out`, or else in `array`.
        """

    def put(self, to: object, source: object, peer: int, *, stream: object | None = None) -> None:
        """Copies `source` to the peer's copy of the symmetric array `to`."""

    def get(self, to: object, source: object, peer: int, *, stream: object | None = None) -> None:
        """Copies the peer's copy of the symmetric array `source` to `to`."""

    def signal(
        self, word: object, value: int, peer: int, *, op: str = "set", stream: object | None = None
    ) -> None:
        """
        Sets the peer's copy of a symmetric uint64, or with `op='add'` adds to it.

        A rank that sees the update also sees what this rank wrote before it.
        """

    def put_signal(
        self,
        to: object,
        source: object,
        word: object,
        value: int,
        peer: int,
        *,
        op: str = "set",
        stream: object | None = None,
    ) -> None:
        """`put`, then `signal`."""

    def wait_signal(self, word: object, compare: str, value: int, *, stream: object | None = None) -> None:
        """
        Waits until this rank's own word compares so with `value`: '==', '!=', '>', '>=', '<' or '<='.
        """

    def send(self, array: object, peer: int, *, stream: object | None = None) -> None:
        """
        May wait for the peer to receive, so two ranks that both send first need `send_receive`.
        """

    def receive(self, array: object, peer: int, *, stream: object | None = None) -> None:
        """
        Takes the peer's next message, which must have the array's count and type.
        """

    def send_receive(
        self,
        sends: Sequence[tuple[object, int]],
        receives: Sequence[tuple[object, int]],
        *,
        stream: object | None = None,
    ) -> None:
        """Moves all the messages at once. Each is a pair of an array and a peer."""

    @overload
    def load(self, source: Source) -> Bundle:
        """
        Collective. Builds for this rank's device, and returns once all ranks have loaded theirs.
        """

    @overload
    def load(self, source: Bundle) -> Bundle: ...
    def peers(self, array: Array) -> Peers:
        """The `Peers` of all the memory that the array is a view of."""

    def launch(
        self,
        kernel: Kernel,
        blocks: object,
        threads: object,
        arguments: object = (),
        *,
        shared_bytes: int = 0,
        stream: object | None = None,
    ) -> None:
        """As `Kernel.launch`, for a kernel that may wait for other ranks."""

def _join(id: bytes | None, store: object, rank: int, size: int, options: dict[str, object]) -> Group: ...
def create_id(*, for_hosts: bool = False) -> bytes:
    """
    128 bytes that name a group to be, for `init(id=...)`. They hold the job's secret.

    For a group that may span hosts, call it on rank 0's host with `for_hosts`.
    """

class Halo:
    """
    Fills the padding of arrays that are split over a grid of ranks with their neighbours' edges.
    """

    def __init__(
        self,
        group: Group,
        grid: object | None = None,
        axes: object | None = None,
        width: object = 1,
        boundary: object = "zero",
        *,
        corners: bool = True,
        max_blocks: int | None = None,
    ) -> None:
        """
        Collective. `grid` has the ranks along each of 1 to 3 axes, which they fill in row-major order.

        `axes` are the array's axes that are split, by default its last ones. `width` and `boundary` are one
        value, or one for each axis, where a width may be a pair (before, after). A boundary is 'zero',
        'periodic', 'reflect', 'replicate' or 'keep'.
        """

    @property
    def position(self) -> tuple[int, ...]:
        """This rank's place along each axis of the grid."""

    @property
    def axes(self) -> tuple[int, ...]: ...
    @property
    def widths(self) -> tuple[tuple[int, int], ...]: ...
    def exchange(self, padded: object, *, stream: object | None = None) -> None:
        """Fills the halos of an array, or of a list of them, in place."""

    def adjoint(self, padded: object, *, stream: object | None = None) -> None:
        """
        For gradients: adds each halo to the elements that it was filled from, and clears it.
        """

    def exchange_edges(self, edges: Sequence[Sequence[object]], *, stream: object | None = None) -> None:
        """
        Faces only, with (send_before, send_after, receive_before, receive_after) for each axis of the grid.
        """

    def start(self, padded: object, *, stream: object | None = None) -> None:
        """
        Begins an `exchange`. Until `finish`, leave the halos alone, and only read the edges.
        """

    def start_edges(self, edges: Sequence[Sequence[object]], *, stream: object | None = None) -> None:
        """Begins an `exchange_edges`."""

    def finish(self, *, stream: object | None = None) -> None:
        """Ends what was started."""

class PeerPool:
    """
    Hands out symmetric arrays with no word to the peers: ranks that make the same calls get the same places.
    """

    def __init__(self, group: Group, static_bytes: int, dynamic_bytes: int = 0) -> None:
        """Collective. The memory starts as zeros."""

    def empty(
        self,
        shape: object,
        dtype: object = "float32",
        *,
        dynamic: bool = False,
        channels_last: bool = False,
        strides: Sequence[int] | None = None,
    ) -> Array:
        """
        An array that is aligned to 256 bytes. Raises `OutOfMemory` if its part has too little left.
        """

    def reset(self) -> None:
        """
        Rewinds the dynamic part. It neither clears the memory nor waits for those who use it.
        """

    def capacity(self, *, dynamic: bool = False) -> int:
        """Of the static or the dynamic part, in bytes."""

    def used(self, *, dynamic: bool = False) -> int:
        """Of the static or the dynamic part, in bytes."""

class Gemm:
    """A plan for matrix products of any shape on one device."""

    def __init__(
        self,
        device: Device,
        dtype: object = "float32",
        activation: str | None = None,
        *,
        tf32: bool = False,
        tile: tuple[int, int] | None = None,
        **options: Any,
    ) -> None:
        """
        `dtype` is float32, float16 or bfloat16. `activation` is 'relu', 'gelu', 'silu', 'tanh' or 'sigmoid'.

        `options` are those of `init`, such as `cache_dir`.
        """

    def __call__(
        self,
        a: object,
        b: object,
        c: object | None = None,
        *,
        out: object,
        bias: object | None = None,
        alpha: float = 1.0,
        beta: float = 1.0,
        stream: object | None = None,
    ) -> object:
        """
        Sets `out` to activation(alpha * a @ b + beta * c + bias), and returns it.

        Arrays on the host are copied to the device and back.
        """

    def compile(self, a: object | None = None, b: object | None = None, *, out: object | None = None) -> None:
        """
        Loads the kernel for arrays like these, or else for large row-major ones, ahead of the first call.
        """

    def source(self, a: object | None = None, b: object | None = None, *, out: object | None = None) -> str:
        """The text of that kernel. The CPU backend has none."""

class TunedSize:
    """What tuning found at one size."""

    @property
    def collective(self) -> str: ...
    @property
    def dtype(self) -> str: ...
    @property
    def symmetric(self) -> bool: ...
    @property
    def bytes(self) -> int: ...
    @property
    def default_us(self) -> float: ...
    @property
    def tuned_us(self) -> float: ...
    @property
    def choice(self) -> str:
        """The winner, for people to read."""

    def __repr__(self) -> str: ...

class TuningResult:
    """What `autotune` found."""

    @property
    def sizes(self) -> list[TunedSize]: ...
    @property
    def dropped(self) -> list[str]:
        """A line for each candidate that failed, with the reason."""

    @property
    def complete(self) -> bool:
        """False if `progress` or the time limit ended it."""

def autotune(
    group: Group,
    collectives: object = "all_reduce",
    dtypes: object = "float32",
    *,
    min_bytes: int = 16,
    max_bytes: int = 16777216,
    factor: int = 4,
    in_place: bool = False,
    plans: Sequence[Plan] = (),
    file: object | None = None,
    time_limit: object | None = None,
    progress: object | None = None,
) -> TuningResult:
    """
    Collective. Finds the fastest plan for each size, which the group takes from then on.

    Rank 0 adds the results to `file`. `progress` is called with the share that is done; if it returns
    False, or on Ctrl-C, tuning ends and keeps what it has.
    """

__version__: str
