"""ROC AUC and average precision against their definitions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gpuauc import average_precision_score, roc_auc_score
from tests import oracle
from tests.arrays import assert_close
from tests.strategies import SCORE_DTYPES, WEIGHTINGS, binary_samples, random_scores

pytestmark = pytest.mark.usefixtures("any_block_size")


@pytest.mark.parametrize("dtype", SCORE_DTYPES)
@given(data=st.data())
def test_unweighted_roc_auc_is_correctly_rounded(dtype, device, data):
    labels, scores, _ = data.draw(binary_samples([dtype]))
    value = roc_auc_score(labels, scores, device=device)
    assert type(value) is float
    assert value == float(oracle.roc_auc(labels, scores))


@given(binary_samples(SCORE_DTYPES, WEIGHTINGS))
def test_weighted_roc_auc(device, sample):
    labels, scores, weights = sample
    value = roc_auc_score(labels, scores, sample_weight=weights, device=device)
    assert type(value) is float
    assert 0 <= value <= 1
    assert_close(value, oracle.roc_auc(*sample))


@pytest.mark.parametrize("weightings", [[None], WEIGHTINGS], ids=["unweighted", "weighted"])
@given(data=st.data())
def test_average_precision(weightings, device, data):
    labels, scores, weights = sample = data.draw(binary_samples(SCORE_DTYPES, weightings))
    value = average_precision_score(labels, scores, sample_weight=weights, device=device)
    assert type(value) is float
    assert 0 <= value <= 1
    assert_close(value, oracle.average_precision(*sample))


@given(
    binary_samples(SCORE_DTYPES, [None, None, *WEIGHTINGS]),
    st.sampled_from([0.25, 0.5, 1]) | st.floats(0.001, 1),
)
def test_partial_roc_auc(device, sample, max_fpr):
    labels, scores, weights = sample
    value = roc_auc_score(labels, scores, sample_weight=weights, max_fpr=max_fpr, device=device)
    assert_close(value, oracle.partial_roc_auc(*sample, max_fpr=max_fpr))


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
@pytest.mark.parametrize("n_distinct", [None, 3])
def test_every_small_size(dtype, n_distinct, device):
    rng = np.random.default_rng(0)
    for size in range(2, 36):
        labels = rng.permutation(size) % 2
        scores = random_scores(rng, size, dtype, "logits", n_distinct)
        assert roc_auc_score(labels, scores, device=device) == float(oracle.roc_auc(labels, scores))
