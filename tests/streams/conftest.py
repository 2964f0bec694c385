import pytest

from gpuauc._backends import tuning


@pytest.fixture(params=["usual state", "tiny state"])
def any_state_size(request, monkeypatch):
    """Run the test twice: as shipped, and with a few dozen rows crossing chunks and reviews."""
    if request.param == "tiny state":
        monkeypatch.setattr(tuning, "STREAM_REVIEW_BYTES", 64)
        monkeypatch.setattr(tuning, "GPU_STREAM_REVIEW_BYTES", 1024)
        monkeypatch.setattr(tuning, "GPU_STREAM_CHUNK", 16)
