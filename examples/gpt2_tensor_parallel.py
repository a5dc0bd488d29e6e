"""Pretrained GPT-2 writes text with each layer split over the ranks. It needs PyTorch and transformers.

    peerloom run -n 2 -- python gpt2_tensor_parallel.py "The fastest way to"

Each rank keeps some of the attention heads and some of the MLP, so a layer ends in two all-reduces. The text
is checked against that of one process, and the same code is timed on Gloo.
"""

import argparse
import copy
import sys
import time
from typing import Any

import torch
import torch.distributed as dist
from transformers import AutoModelForCausalLM, AutoTokenizer

import peerloom.torch  # noqa: F401


class SummedProjection(torch.nn.Module):
    """This rank's rows of a layer's last matrix."""

    def __init__(self, whole: Any, group: Any) -> None:
        super().__init__()
        self.weight = whole.weight.chunk(group.size())[group.rank()].clone()
        self.bias = whole.bias
        self.group = group

    def forward(self, part: torch.Tensor) -> torch.Tensor:
        result: torch.Tensor = part @ self.weight
        dist.all_reduce(result, group=self.group)
        return result.add_(self.bias)


def keep_columns(layer: Any, matrices: int, group: Any) -> None:
    """Of each of the matrices that lie side by side in the layer."""
    for values in (layer.weight, layer.bias):
        values.data = torch.cat(
            [each.chunk(group.size(), -1)[group.rank()] for each in values.chunk(matrices, -1)], -1
        )
    layer.nf //= group.size()


def split(whole: Any, group: Any) -> Any:
    model = copy.deepcopy(whole)
    for block in model.transformer.h:
        keep_columns(block.attn.c_attn, 3, group)
        block.attn.split_size //= group.size()
        block.attn.num_heads //= group.size()
        block.attn.c_proj = SummedProjection(block.attn.c_proj, group)
        keep_columns(block.mlp.c_fc, 1, group)
        block.mlp.c_proj = SummedProjection(block.mlp.c_proj, group)
    return model


def write(model: Any, prompt: torch.Tensor, count: int) -> tuple[list[int], float]:
    """The likeliest tokens, and the median milliseconds for one."""
    tokens, times, cache = prompt[0].tolist(), [], None
    for _ in range(count):
        start = time.perf_counter()
        output = model(prompt, past_key_values=cache, use_cache=True)
        prompt, cache = output.logits[:, -1:].argmax(-1), output.past_key_values
        tokens.append(int(prompt))
        times.append(time.perf_counter() - start)
    return tokens, 1e3 * sorted(times)[count // 2]


@torch.no_grad()
def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("prompt", nargs="?", default="The fastest way to")
    parser.add_argument(
        "--model", default="openai-community/gpt2", help="a name on Hugging Face, or a folder"
    )
    parser.add_argument("--tokens", type=int, default=30)
    arguments = parser.parse_args()

    dist.init_process_group("peerloom")
    torch.set_num_threads(1)
    tokenizer = AutoTokenizer.from_pretrained(arguments.model)
    whole: Any = AutoModelForCausalLM.from_pretrained(arguments.model)
    prompt = tokenizer(arguments.prompt, return_tensors="pt").input_ids
    if whole.config.n_head % dist.get_world_size() or prompt.numel() == 0 or arguments.tokens < 1:
        parser.error(
            f"it needs a prompt, a token or more, and ranks that divide the {whole.config.n_head} heads"
        )

    results = {"one process": write(whole, prompt, arguments.tokens)}
    for name, group in (("Peerloom", dist.group.WORLD), ("Gloo", dist.new_group(backend="gloo"))):
        results[name] = write(split(whole, group), prompt, arguments.tokens)
    right = results["Peerloom"][0] == results["one process"][0]
    if dist.get_rank() == 0:
        print(tokenizer.decode(results["Peerloom"][0]))
        print("It is the text of one process." if right else "It is NOT the text of one process.")
        for name, (_, milliseconds) in results.items():
            print(f"{name:12} {milliseconds:6.1f} ms a token")
    dist.destroy_process_group()
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
