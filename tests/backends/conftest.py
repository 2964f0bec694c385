import pytest

from gpuauc._backends.select import select_backend


@pytest.fixture
def backend(device, any_block_size):
    """The backend under test, entered."""
    backend = select_backend(device)
    with backend:
        yield backend
