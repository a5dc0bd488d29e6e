"""The cache of the compiled adapter. A compilation takes a minute, so a stand-in does it."""

import pytest

import peerloom as pl
from peerloom.torch import _build


@pytest.fixture
def compilations(monkeypatch, tmp_path):
    compilers = []
    monkeypatch.setattr(_build, "_compile", lambda compiler: compilers.append(compiler) or b"binary" * 100)
    monkeypatch.setenv("PEERLOOM_CACHE_DIR", str(tmp_path / "cache"))
    return compilers


def test_an_entry_that_is_cut_short_is_compiled_again(compilations):
    whole = _build.build().read_bytes()
    for length in (0, 100, len(whole) - 1):
        _build.build().write_bytes(whole[:length])
        assert _build.build().read_bytes() == whole
    assert len(compilations) == 4


def test_a_cache_that_cannot_be_written_is_done_without(compilations, tmp_path, capsys):
    (tmp_path / "cache").touch()  # Unlike a read-only folder, it stops root too.
    assert _build.build().read_bytes() == b"binary" * 100
    assert "set PEERLOOM_CACHE_DIR" in capsys.readouterr().err


def test_another_compiler_misses_and_with_none_any_entry_serves(compilations, monkeypatch, tmp_path):
    compiler = tmp_path / "c++"
    monkeypatch.setenv("CXX", str(compiler))
    with pytest.raises(pl.Unavailable, match="needs a C..20 compiler"):
        _build.build()
    entries = set()
    for version in (1, 2, 1):
        compiler.write_text(f"#!/bin/sh\necho {version}\n")
        compiler.chmod(0o700)
        entries.add(_build.build())
    assert len(entries) == len(compilations) == 2
    compiler.unlink()
    assert _build.build() in entries
