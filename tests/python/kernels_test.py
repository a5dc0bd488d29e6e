import ctypes

import numpy as np
import pytest

import peerloom as pl

SOURCE = pl.Source(
    """
    #include "peerloom/device/kernel.hpp"
    using namespace peerloom::device;

    struct Line { float slope; int offset; };

    PEERLOOM_ENTRY void fill(float* out, int count, float scale, Line line, long long far) {
      const int i = block_index() * thread_count() + thread_index();
      if (i < count) out[i] = scale * (line.slope * i + line.offset) + (far >> SHIFT);
    }

    PEERLOOM_ENTRY void greet(Peers peers, int* word) {
      put(peers, word, &peers.rank, 1, 1 - peers.rank);
      (void)barrier(peers);
    }
    """,
    options=["-DSHIFT=1"],
)


class Line(ctypes.Structure):
    _fields_ = [("slope", ctypes.c_float), ("offset", ctypes.c_int)]


def test_a_saved_bundle_is_launched_with_arguments_of_each_kind(kernel_backend):
    device = pl.Device(kernel_backend)
    fill = pl.Bundle.from_bytes(pl.Bundle.build(SOURCE, [device]).to_bytes()).load([device]).kernel("fill")
    out = device.empty(5)
    fill.launch(device, 2, (4, 1), [out, 5, 0.5, Line(2, 4), np.int64(20)])
    assert out.to_numpy().tolist() == [12, 13, 14, 15, 16]
    with pytest.raises(pl.InvalidArgument, match="8 bytes"):
        fill.launch(device, 1, 1, [out, 5, 0.5, Line(2, 4), 20])
    with pytest.raises(pl.InvalidArgument, match="argument 2 .* not str"):
        fill.launch(device, 1, 1, [out, "5", 0.5, Line(2, 4), 20])


def test_kernels_of_a_group_reach_each_other(kernel_backend):
    def rank(world):
        word = world.empty(1, "int32")
        world.launch(world.load(SOURCE).kernel("greet"), 1, 1, [world.peers(word), word])
        return word.to_numpy().item()

    assert pl.spawn(rank, 2, threads=True, backend=kernel_backend) == [1, 0]


def test_a_compile_error_has_the_log():
    with pytest.raises(pl.CompileError, match="no_such_name"):
        pl.Bundle.build_for_targets(pl.Source("__global__ void k() { no_such_name; }"), "cuda", ["sm_90"])


def test_processes_share_a_cache_mend_it_and_miss_it_for_a_changed_header(tmp_path):
    header, cache = tmp_path / "value.h", tmp_path / "cache"

    def origin():
        text = '#include "value.h"\n__global__ void k(int* p) { *p = VALUE; }'
        source = pl.Source(text, include_dirs=[tmp_path])
        return pl.Bundle.build_for_targets(source, "cuda", ["sm_90"], cache_dir=cache).origin

    header.write_text("#define VALUE 3\n")
    assert origin() == "compiler"
    for entry in cache.iterdir():
        entry.write_bytes(entry.read_bytes()[:100])
    assert sorted(pl.spawn(origin, 2)) == ["compiler", "disk"]
    header.write_text("#define VALUE 4\n")
    assert origin() == "compiler"


@pytest.mark.parametrize("kernel_backend", ["sycl"], indirect=True)
def test_a_bundle_serves_the_subsets_of_its_devices(kernel_backend):
    parts = []
    while len(parts) < 3:
        parts += pl.Device(kernel_backend).partition(1)
    pl.Bundle.build(SOURCE, parts[:2])
    assert pl.Bundle.build(SOURCE, parts[1:2]).origin == "bundle"
    assert pl.Bundle.build(SOURCE, parts[1:3]).origin == "memory"
