import re
import subprocess
import sys
from pathlib import Path

import pytest

import peerloom as pl

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES = [
    pytest.param(code, id=page.name)
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    for code in re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES)
def test_an_example_of_the_manual_holds(code):
    assert "assert" in code
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(("key", "place"), [("piece_bytes", "entries"), ("tile_rows", "products")])
def test_the_tuning_file_of_the_manual_loads_and_is_read_whole(tmp_path, key, place):
    page = (ROOT / "docs/tuning.md").read_text()
    (text,) = re.findall(r"^```json\n(.*?)^```", page, re.MULTILINE | re.DOTALL)
    path = tmp_path / "tuning.json"
    path.write_text(text)
    pl.init("cpu", tuning=path).close()

    path.write_text(text.replace(f'"{key}": ', f'"{key}": -'))
    with pytest.raises(pl.InvalidArgument, match=rf"{place}\[0\]\.{key}"):
        pl.init("cpu", tuning=path)
