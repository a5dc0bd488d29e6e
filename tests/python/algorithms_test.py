"""Programs, plans and the tuner."""

import json
import pickle
from xml.etree import ElementTree

import numpy as np
import pytest

import peerloom as pl


def all_pairs(ranks, left_out=None):
    program = pl.Program("all_pairs", "all_reduce", ranks, split=ranks)
    for owner in range(ranks):
        terms = [program.input(rank, owner) for rank in range(ranks) if rank != left_out]
        total = program.reduce_at(owner, terms)
        for rank in range(ranks):
            program.copy(program.send(total, rank), program.output(rank, owner))
    return program


def test_a_program_is_verified_sent_to_the_ranks_and_run():
    plan = all_pairs(3).lower(workers=2)
    report = plan.verify()
    assert report and report.rank_order and report.findings == []

    def rank(world):
        world.add_algorithm(plan)
        data = np.arange(7.0)
        world.all_reduce(data, algorithm="all_pairs")
        return data.tolist()

    assert pl.spawn(rank, 3) == [list(range(0, 21, 3))] * 3


def test_a_wrong_program_has_findings_and_is_refused():
    program = all_pairs(3, left_out=1)
    report = program.verify()
    assert not report and report.findings[0].kind == "wrong_result" and "wrong_result" in repr(report)
    plan = program.lower()
    with pytest.raises(pl.RankError, match="InvalidArgument"):
        pl.spawn(lambda world: world.add_algorithm(plan), 3, threads=True)


def test_a_custom_collective():
    program = pl.Program.custom("swap", 2)
    for rank in range(2):
        program.copy(program.send(program.input(1 - rank), rank), program.output(rank))
        program.require(program.output(rank), [program.input(1 - rank)])
    plan = program.lower()

    def rank(world):
        out = np.zeros(1)
        world.add_algorithm(plan)
        world.run("swap", np.full(1, world.rank + 1.0), out=out)
        return out[0]

    assert pl.spawn(rank, 2, threads=True) == [2, 1]


def test_a_notebook_gets_a_drawing():
    for drawn in (all_pairs(2), pl.Plan.built_in("all_reduce", "ring", 4)):
        assert ElementTree.fromstring(drawn._repr_svg_()).tag.endswith("svg")


def test_a_report_gives_the_traffic():
    report = pl.Plan.built_in("all_reduce", "ring", 4).verify()
    assert (report.between_ranks.chunks, report.between_ranks.messages) == (24, 6)
    assert report.between_hosts.chunks == 0


def test_a_plan_is_stored_and_pickled(tmp_path):
    plan = all_pairs(2).lower()
    plan.save(tmp_path / "plän.json")
    assert (
        pl.Plan.from_file(tmp_path / "plän.json").listing()
        == pickle.loads(pickle.dumps(plan)).listing()
        == plan.listing()
    )


def test_the_tuner_reports_progress_and_writes_a_file_that_loads(tmp_path):
    file = tmp_path / "tuning.json"
    shares = []
    result, _ = pl.spawn(
        lambda world: pl.autotune(world, min_bytes=64, max_bytes=256, file=file, progress=shares.append),
        2,
        threads=True,
    )
    assert result.complete and {size.bytes for size in result.sizes} == {64, 256} and shares
    assert json.loads(file.read_text())["version"] == 1
    pl.spawn(lambda world: world.all_reduce(np.ones(16, "float32")), 2, threads=True, tuning=file)


def test_an_exception_in_progress_ends_tuning_but_not_the_group():
    def rank(world):
        if world.rank == 0:
            assert not pl.autotune(world).complete
        else:
            with pytest.raises(ZeroDivisionError):
                pl.autotune(world, progress=lambda done: 1 / 0)
        world.barrier()

    pl.spawn(rank, 2, threads=True)
