import os

import pytest

import peerloom as pl

os.environ.setdefault("PEERLOOM_TIMEOUT", "120")


def require(backend):
    if pl.Device.count(backend) == 0:
        assert backend == "cuda" or not os.environ.get("CI"), f"there is no {backend} device"
        pytest.skip(f"there is no {backend.upper()} device")
    return backend


@pytest.fixture(params=["cpu", "sycl", pytest.param("cuda", marks=pytest.mark.gpu)])
def backend(request):
    return require(request.param)


@pytest.fixture(params=["sycl", pytest.param("cuda", marks=pytest.mark.gpu)])
def kernel_backend(request):
    return require(request.param)


@pytest.fixture
def world():
    with pl.init("cpu") as group:
        yield group
