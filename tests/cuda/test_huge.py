"""Tests that need most of an 80 GB card. Run them with nothing else on it."""

import gc
import subprocess
import sys
from fractions import Fraction

import cupy
import numpy as np
import pytest

import gpuauc
from tests.arrays import CHECKOUT

torch = pytest.importorskip("torch")

GB = 10**9
PERIOD = 1_000_003  # a prime, so an index that wraps at a power of two reads the wrong row

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="this PyTorch has no CUDA")


def release():
    gc.collect()
    torch.cuda.empty_cache()
    cupy.get_default_memory_pool().free_all_blocks()


@pytest.fixture(autouse=True)
def empty_card():
    release()
    yield
    release()


def require(size):
    if torch.cuda.mem_get_info()[1] < size:
        pytest.skip(f"needs a card of {size // GB} GB")


def tiled(rows, dtype, prevalence, signed):
    """Two random periods, each repeated, on the device; and their exact AUC and precision.

    The second fills the last tenth and ranks worse, so losing the far rows changes the answer.
    """
    repeats = np.array([9, 1]) * -(-rows // (10 * PERIOD))
    rng = np.random.default_rng(0)
    labels = rng.random((2, PERIOD)) < prevalence
    logits = torch.tensor(rng.standard_normal((2, PERIOD)) + labels * [[2.0], [0.5]])
    scores = (logits if signed else logits.sigmoid()).to(dtype)

    def on_device(periods):
        whole = torch.empty((int(repeats.sum()), PERIOD), dtype=periods.dtype, device="cuda")
        whole[: int(repeats[0])] = periods[0].cuda()
        whole[int(repeats[0]) :] = periods[1].cuda()
        return whole.view(-1)

    _, rank = np.unique(-scores.float().numpy().ravel(), return_inverse=True)
    copies = np.repeat(repeats, PERIOD)
    pos, neg = (np.bincount(rank, copies * kept.ravel()) for kept in (labels, ~labels))
    tp, fp = pos.cumsum(), neg.cumsum()  # whole numbers below 2**53
    twice_u = sum(int(n) * int(height) for n, height in zip(neg, 2 * tp - pos, strict=True))
    auc = float(Fraction(twice_u, 2 * int(tp[-1]) * int(fp[-1])))
    precision = (pos * tp / (tp + fp)).sum() / tp[-1]
    return on_device(torch.tensor(labels)), on_device(scores), auc, precision


@pytest.mark.parametrize(("prevalence", "signed"), [(0.1, False), (0.5, True)])
def test_three_billion_float32_rows(prevalence, signed):
    require(60 * GB)
    labels, scores, auc, precision = tiled(3 * GB, torch.float32, prevalence, signed)
    assert gpuauc.roc_auc_score(labels, scores) == auc
    assert abs(gpuauc.average_precision_score(labels, scores) - precision) < 1e-12


# The first has over 2**32 negatives, and the second over 2**63 for twice its ordered pairs.
@pytest.mark.parametrize(("prevalence", "signed"), [(0.05, False), (0.5, True)])
def test_five_billion_bfloat16_rows(prevalence, signed):
    require(30 * GB)
    labels, scores, auc, precision = tiled(5 * GB, torch.bfloat16, prevalence, signed)
    assert gpuauc.roc_auc_score(labels, scores) == auc
    assert abs(gpuauc.average_precision_score(labels, scores) - precision) < 1e-12


def test_a_call_while_torchs_cache_holds_the_card():
    require(8 * GB)
    labels, scores, auc, _ = tiled(200_000_000, torch.float32, 0.3, signed=True)
    assert gpuauc.roc_auc_score(labels, scores) == auc  # loading a kernel needs some memory too
    release()

    torch.empty(torch.cuda.mem_get_info()[0] - GB // 4, dtype=torch.uint8, device="cuda")
    assert torch.cuda.mem_get_info()[0] < 2 * len(scores)  # freed, but only to PyTorch's cache
    reserved = torch.cuda.memory_reserved()
    assert gpuauc.roc_auc_score(labels, scores) == auc
    assert torch.cuda.memory_reserved() >= reserved  # and the cache was not emptied to make room


def test_a_card_that_is_really_full_gives_a_memory_error_and_recovers():
    require(8 * GB)
    labels, scores, auc, _ = tiled(200_000_000, torch.float32, 0.3, signed=True)
    assert gpuauc.roc_auc_score(labels, scores) == auc
    release()

    # The first leaves no room for the keys, the second room for them but not for their sort.
    for spare in (len(scores), 5 * len(scores)):
        hog = torch.empty(torch.cuda.mem_get_info()[0] - spare, dtype=torch.uint8, device="cuda")
        with pytest.raises(MemoryError, match='device="cpu"'):
            gpuauc.roc_auc_score(labels, scores)
        del hog
        release()
    assert gpuauc.roc_auc_score(labels, scores) == auc


WITHOUT_TORCH = """
import cupy, gpuauc
from tests.cuda.calls import binary

def free_after(rows):
    sample = binary(rows)
    gpuauc.roc_auc_score(*sample, device="cuda")
    gpuauc.roc_curve(*sample, device="cuda")
    gpuauc.evaluate(*sample, device="cuda").roc_auc()
    return cupy.cuda.Device().mem_info[0]

before = free_after(2_500_000)  # loads the kernels
print(before - free_after(20_000_000))
"""


def test_host_input_without_torch_gives_its_memory_back():
    done = subprocess.run(
        [sys.executable, "-c", WITHOUT_TORCH], cwd=CHECKOUT, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) < 10_000_000  # half a byte a row
