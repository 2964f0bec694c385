"""Scores from real models. The values are scikit-learn 1.9.1's unless a test says otherwise."""

import pytest

from gpuauc import average_precision_score, roc_auc_score
from tests.arrays import assert_close, bfloat16, real_scores, reference_table


@pytest.mark.parametrize(
    ("labels", "scores", "auc", "precision"),
    [
        ("correct_fp32", "conf_fp32", 0.7974135340634286, 0.6636752641387792),
        ("correct_bf16", "conf_bf16bits", 0.79833885696172, 0.6624858061561645),
        ("correct_bf16", "maxlogit_bf16bits", 0.6466110124593833, 0.4749429705121786),
    ],
)
def test_padded_tokens_of_a_language_model(labels, scores, auc, precision, device):
    tokens = real_scores("llm_tokens")
    labels = tokens[labels].ravel()
    scores = (tokens[scores].view(bfloat16()) if "bf16" in scores else tokens[scores]).ravel()
    for padding in ({"ignore_index": -100}, {"mask": labels != -100}):
        assert_close(roc_auc_score(labels, scores, device=device, **padding), auc)
        assert_close(average_precision_score(labels, scores, device=device, **padding), precision)


@pytest.mark.parametrize(
    ("name", "model", "auc"),
    [
        ("cancer", "a", 0.9914620006),
        ("cancer", "b", 0.9848213345),
        ("randhie", "a", 0.6748709194),
        ("randhie", "b", 0.7370905751),
    ],
)
def test_tabular_models(name, model, auc, to_device):
    data = real_scores("two_models")
    value = roc_auc_score(to_device(data[f"{name}_y"]), to_device(data[f"{name}_{model}"]))
    assert_close(value, auc, tolerance=1e-10)


@pytest.mark.parametrize(
    ("marker", "auc"), [("wfns", 0.823678861788618), ("ndka", 0.611957994579946)]
)
def test_the_values_that_proc_publishes(marker, auc, device):
    patients = reference_table("aSAH")
    value = roc_auc_score(patients["outcome"], patients[marker], pos_label="Poor", device=device)
    assert_close(value, auc)
