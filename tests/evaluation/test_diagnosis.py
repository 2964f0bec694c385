"""Each finding, and a near miss that does not raise it."""

import numpy as np
import pytest

import gpuauc
from tests.arrays import real_scores


def model(shift=1.5, prevalence=0.3, n=20_000):
    """Labels, and logits whose sigmoid is calibrated."""
    rng = np.random.default_rng(0)
    labels = np.arange(n) < prevalence * n
    prior = np.log(prevalence / (1 - prevalence))
    return labels, shift * (rng.normal(shift * labels) - shift / 2) + prior


def changed(change, **options):
    labels, logits = model(**options)
    return labels, change(logits)


def sigmoid(logits):
    return 1 / (1 + np.exp(-logits))


CASES = {
    "logits": (model(), []),
    "calibrated probabilities": (changed(sigmoid), []),
    "wrong column": (changed(lambda z: 1 - sigmoid(z)), ["inverted"]),
    "slightly inverted": (changed(np.negative, shift=0.1), ["inverted"]),
    "under 0.5 by chance": (changed(np.negative, shift=0.05, n=400), ["near_chance"]),
    "inverted, but four rows": (([1, 1, 0, 0], [1, 2, 3, 4]), ["few_samples"]),
    "noise": (model(shift=1e-6), ["near_chance"]),
    "weak": (model(shift=0.25), []),
    "constant": (changed(np.zeros_like), ["near_chance", "many_ties"]),
    "predict": (changed(lambda z: z > 0), ["hard_predictions"]),
    "three levels": (changed(lambda z: np.digitize(z, [-1, 1])), ["many_ties"]),
    "saturated": (changed(lambda z: sigmoid(z + 8).astype("f2") * 2), ["many_ties"]),
    "half precision": (changed(lambda z: sigmoid(z).astype("f2")), []),
    "rare positives": (model(shift=2, prevalence=0.01), ["imbalanced"]),
    "rare but precise": (model(shift=4, prevalence=0.01), []),
    "imprecise but not rare": (model(shift=1, prevalence=0.08), []),
    "overconfident": (changed(lambda z: sigmoid(3 * z)), ["miscalibrated"]),
    "trained on balanced rows": (
        changed(lambda z: sigmoid(z + 4.6), shift=4, prevalence=0.01),
        ["miscalibrated"],
    ),
    "a little overconfident": (changed(lambda z: sigmoid(1.15 * z)), []),
    "calibrated, with noisy bins": (changed(sigmoid, n=150), []),
    "29 positives": (model(prevalence=0.29, n=100), ["few_samples"]),
    "30 positives": (model(prevalence=0.3, n=100), []),
    "one class": (([1] * 50, np.arange(50)), ["few_samples"]),
}


@pytest.mark.parametrize("name", CASES)
def test_findings(device, name):
    rows, codes = CASES[name]
    findings = gpuauc.evaluate(*rows, device=device).diagnose()
    assert [finding.code for finding in findings] == codes


def test_messages_quote_the_numbers(device):
    evaluation = gpuauc.evaluate(*CASES["rare positives"][0], device=device)
    (finding,) = evaluation.diagnose()
    assert "prevalence of 0.01 " in finding.message
    assert f"{evaluation.average_precision():.3g}" in finding.message


def test_entropy_runs_the_other_way(device):
    data = real_scores("llm_tokens")
    labels, entropy = data["correct_fp32"], data["entropy_fp32"]
    (finding,) = gpuauc.evaluate(labels, entropy, ignore_index=-100, device=device).diagnose()
    negated = gpuauc.evaluate(labels, -entropy, ignore_index=-100, device=device)
    assert finding.code == "inverted"
    assert f"{negated.roc_auc():.4f}" in finding.message
    assert not negated.diagnose()


@pytest.mark.usefixtures("any_block_size")
def test_uneven_weights_count_as_fewer_rows(device):
    labels, scores = np.arange(400) % 2, np.arange(400.0)
    weights = np.where((scores < 10) & (labels == 1), 20.0, 1.0)  # ten low positives weigh half
    repeated = (np.repeat(array, weights.astype(int)) for array in (labels, scores))
    assert gpuauc.evaluate(*repeated, device=device).diagnose()[0].code == "inverted"

    weights = np.where(scores == 1, 200.0, 1.0)  # the same AUC, but from one low positive
    for scale in 1, 1e-300, 1e300:
        evaluation = gpuauc.evaluate(labels, scores, sample_weight=weights * scale, device=device)
        (finding,) = evaluation.diagnose()
        assert evaluation.roc_auc() < 0.3
        assert finding.code == "few_samples"
        assert "worth 4 and 200" in finding.message


def test_equal_weights_change_no_finding(device):
    for (labels, scores), codes in CASES.values():
        weights = np.full(len(labels), 0.1)
        findings = gpuauc.evaluate(labels, scores, sample_weight=weights, device=device).diagnose()
        assert [finding.code for finding in findings] == codes
