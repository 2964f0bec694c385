"""A few scenarios of ``bench.coverage``, with few trials. Its full run holds the real targets."""

import pytest

from bench import coverage

SCENARIOS = {scenario.name: scenario for scenario in coverage.scenarios()}


@pytest.mark.parametrize(
    "name",
    [
        "ROC AUC 0.99, 50 + 50 rows",
        "ROC AUC 0.8, 3 clusters",
        "compare: ROC AUC 0.99, 30 positives, spreads 0.5 and 2",
        "compare: 30 positives, 5% of which come last, or normal",
    ],
)
def test_the_default_holds_where_delong_fails(name):
    assert coverage.simulate(SCENARIOS[name], 200).misses <= 0.07
    assert coverage.simulate(SCENARIOS[name], 200, "delong").misses > 0.15


@pytest.mark.parametrize(
    "name",
    [
        "TPR at FPR 0.001, 500 + 500 rows",
        "average precision, ROC AUC 0.99, about 10 positives in 1,000",
        "partial area to 0.1, weighted",
        "FPR at TPR 0.95, tied",
        "equal error rate, uneven clusters",
        "average precision, 10 labels",
        "mean ROC AUC 0.99, 20 groups of 50",
        "mean ROC AUC 0.999, 10 groups of 2000",
    ],
)
def test_other_metrics_cover(name):
    assert coverage.simulate(SCENARIOS[name], 100).misses <= 0.07
