"""A pretrained ResNet-50 on an image that is split over the ranks, forward and backward. It needs PyTorch,
transformers and Pillow.

    peerloom run -n 2 -- python resnet_spatial.py [IMAGE]

The scores and the gradients are checked against those of one process, and the same model is timed on Gloo.
"""

import argparse
import copy
import statistics
import sys
import time
from typing import Any

import numpy
import torch
import torch.distributed as dist
from gloo_grid import GlooGrid
from PIL import Image
from transformers import AutoModelForImageClassification

from peerloom.torch import SpatialGrid, split_spatially

TOLERANCE = 1e-3


def read_image(path: str | None, size: int) -> torch.Tensor:
    picture = Image.open(path) if path else Image.effect_mandelbrot((size, size), (-2, -1.5, 1, 1.5), 30)
    pixels = torch.from_numpy(numpy.array(picture.convert("RGB").resize((size, size)))) / 255
    # As the model was trained.
    pixels = (pixels - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    return pixels.permute(2, 0, 1)[None].contiguous()


def step(model: Any, image: torch.Tensor, repeats: int) -> tuple[torch.Tensor, torch.Tensor, float]:
    """The scores, the gradients of all weights, and the median milliseconds of a step."""
    times = []
    for _ in range(repeats):
        model.zero_grad()
        dist.barrier()
        start = time.perf_counter()
        scores = model(image).logits
        torch.nn.functional.cross_entropy(scores, torch.tensor([0])).backward()
        times.append(time.perf_counter() - start)
    return (
        scores.detach(),
        torch.cat([each.grad.flatten() for each in model.parameters()]),
        1e3 * statistics.median(times),
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("image", nargs="?", help="default: a picture of the Mandelbrot set")
    parser.add_argument("--model", default="microsoft/resnet-50", help="a name on Hugging Face, or a folder")
    parser.add_argument("--size", type=int, default=224, help="what the image is scaled to")
    parser.add_argument("--repeats", type=int, default=5)
    arguments = parser.parse_args()

    dist.init_process_group("peerloom")
    torch.set_num_threads(1)
    image = read_image(arguments.image, arguments.size)
    whole = AutoModelForImageClassification.from_pretrained(arguments.model)
    results = {"one process": step(whole, image, arguments.repeats)}
    for name, grid in (("Peerloom", SpatialGrid()), ("Gloo", GlooGrid())):
        model = split_spatially(copy.deepcopy(whole), grid)
        results[name] = step(model, grid.part_of(image), arguments.repeats)

    expected = results["one process"][:2]
    worst = 0.0
    for name, (*values, milliseconds) in results.items():
        errors = [
            float(torch.dist(ours, theirs) / torch.dist(theirs, torch.zeros(())))
            for ours, theirs in zip(values, expected, strict=True)
        ]
        worst = max(worst, *(error if error == error else 1 for error in errors))
        if dist.get_rank() == 0:
            label = whole.config.id2label[int(values[0].argmax())]
            print(
                f"{name:12} {milliseconds:6.0f} ms a step; off by {errors[0]:.0e} in the scores and "
                f"{errors[1]:.0e} in the gradients; sees: {label}"
            )
    dist.destroy_process_group()
    return 0 if worst < TOLERANCE else 1


if __name__ == "__main__":
    sys.exit(main())
