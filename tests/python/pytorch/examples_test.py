"""The fragments of the manual, and the examples on pretrained models, which they fetch from Hugging Face."""

import copy
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from torch import nn

EXAMPLES = Path(__file__).resolve().parents[3] / "examples"
PAGE = (EXAMPLES.parent / "docs/pytorch.md").read_text()
# A new fragment needs a name here, and a test.
SYMMETRIC_MEMORY, SPATIAL, APEX = re.findall(r"^```py\n(.*?)^```", PAGE, re.MULTILINE | re.DOTALL)


def names_after(fragment, **names):
    exec(fragment, names)
    return names


@pytest.mark.ranks(2)
def test_the_fragment_on_symmetric_memory_reaches_rank_1():
    names = names_after(SYMMETRIC_MEMORY.replace('device="cuda"', 'device="cpu"'), torch=torch, dist=dist)
    names["tensor"].fill_(dist.get_rank() + 5)
    dist.barrier()
    assert names["peers"].tolist() == [6] * 1024


@pytest.mark.ranks(4)
def test_the_fragment_on_spatial_parallelism_gives_the_whole_gradient():
    model = nn.Sequential(nn.Conv2d(3, 4, 3, padding=1), nn.AdaptiveAvgPool2d(1), nn.Flatten())
    whole, criterion = copy.deepcopy(model), nn.CrossEntropyLoss()
    images, labels = torch.randn(2, 3, 8, 8), torch.tensor([0, 1])
    criterion(whole(images), labels).backward()
    names = names_after(SPATIAL, model=model, criterion=criterion, images=images, labels=labels)
    for part, expected in zip(names["model"].parameters(), whole.parameters(), strict=True):
        torch.testing.assert_close(part.grad, expected.grad)


def test_the_fragment_on_apex_gives_its_classes():
    assert {"PeerHaloExchanger1d", "PeerMemoryPool"} <= names_after(APEX).keys()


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
