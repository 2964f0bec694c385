import functools

import pytest

from gpuauc._backends import tuning
from tests.conftest import BACKENDS
from tests.streams.jobs import Job


@pytest.fixture(params=["usual state", "tiny state"])
def any_state_size(request, monkeypatch):
    """Run the test twice: as shipped, and with a few dozen rows crossing chunks and reviews."""
    if request.param == "tiny state":
        monkeypatch.setattr(tuning, "STREAM_REVIEW_BYTES", 64)
        monkeypatch.setattr(tuning, "GPU_STREAM_REVIEW_BYTES", 1024)
        monkeypatch.setattr(tuning, "GPU_STREAM_CHUNK", 16)
        monkeypatch.setattr(tuning, "GPU_BACKLOG_BYTES", 16_000)


@pytest.fixture(scope="package")
def jobs(tmp_path_factory):
    """A function that gives the job on "gloo", with four ranks, or on "nccl", with one."""
    pytest.importorskip("torch")
    started = {}

    def job(transport):
        if transport not in started:
            size = 4 if transport == "gloo" else 1
            started[transport] = Job(transport, size, tmp_path_factory.mktemp(transport))
        return started[transport]

    yield job
    for each in started.values():
        each.close()


@pytest.fixture(params=["gloo 1", "gloo 2", "gloo 4", *["nccl 1"] * ("cuda" in BACKENDS)])
def on_ranks(request, jobs):
    """``Job.run`` for each transport and size."""
    transport, size = request.param.split()
    return functools.partial(jobs(transport).run, int(size))


@pytest.fixture
def on_three_ranks(jobs):
    return functools.partial(jobs("gloo").run, 3)
