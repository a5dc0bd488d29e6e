"""The examples on pretrained models, which they fetch from Hugging Face."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"


@pytest.mark.parametrize(
    ("words", "phrase"),
    [
        (["resnet_spatial.py", "--repeats", "1"], "in the gradients"),
        (["gpt2_tensor_parallel.py", "--tokens", "8"], "It is the text of one process"),
    ],
)
def test_an_example_matches_one_process(words, phrase):
    command = [
        sys.executable,
        "-m",
        "peerloom",
        "run",
        "-n",
        "2",
        "--",
        sys.executable,
        "-B",
        EXAMPLES / words[0],
        *words[1:],
    ]
    printed = subprocess.check_output(command, text=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"})
    assert phrase in printed and "Gloo" in printed
