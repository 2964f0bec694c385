"""Each block of docs/recipes.md gives scikit-learn's value."""

import subprocess
import sys

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV

import gpuauc
from gpuauc.recipes import ComputeMetrics
from tests.arrays import assert_close
from tests.outcomes import refuses
from tests.recipes.page import make_rows, run
from tests.streams.test_examples import loopback_environment

# The training libraries warn about each other, and about their own settings.
theirs_may_warn = pytest.mark.filterwarnings("ignore", "error::gpuauc.UndefinedMetricWarning")


@pytest.fixture
def loops():
    for package in "accelerate", "lightning", "transformers":
        pytest.importorskip(package)
    from tests.recipes import loops

    return loops


@theirs_may_warn
@pytest.mark.parametrize("mode", ["whole", "by batch", "lists", "both"])
@pytest.mark.parametrize("head", ["two logits", "classes", "tokens", "labels"])
def test_trainer(loops, head, mode):
    loops.check_trainer(head, mode)


@theirs_may_warn
@pytest.mark.parametrize("number", [0, 1])
def test_accelerate(loops, number):
    loops.check_accelerate(number)


@theirs_may_warn
def test_lightning(loops):
    loops.check_lightning(1)


@theirs_may_warn
@pytest.mark.usefixtures("loops")
def test_two_ranks_count_each_row_once(tmp_path):
    environment = loopback_environment(has_gpu=False)
    options = "--nproc-per-node=2", "--master-addr=127.0.0.1"
    command = [sys.executable, "-m", "torch.distributed.run", *options]
    command += f"--master-port={environment['MASTER_PORT']}", "-m", "tests.recipes.loops"
    done = subprocess.run(
        command, env=environment, cwd=tmp_path, capture_output=True, text=True, timeout=600
    )
    assert done.stdout.count("checked on 2 ranks") == 2, done.stderr


def test_compute_metrics_does_not_score_next_token_logits_against_unshifted_labels():
    rng = np.random.default_rng(0)
    tokens = rng.integers(10, size=(20, 30))
    logits = rng.normal(3 * np.eye(10)[np.roll(tokens, -1, axis=1)])

    def in_batches(compute_metrics):
        for row in range(20):
            result = compute_metrics((logits[[row]], tokens[[row]]), compute_result=row == 19)
        return result["roc_auc"]

    with refuses("causal=True"):
        ComputeMetrics()((logits, tokens))
    with refuses("causal=True"):
        in_batches(ComputeMetrics())
    chances = np.exp(logits[:, :-1]).reshape(-1, 10)
    chances /= chances.sum(1, keepdims=True)
    expected = roc_auc_score(tokens[:, 1:].ravel(), chances, multi_class="ovr")
    assert_close(in_batches(ComputeMetrics(causal=True)), expected)
    assert in_batches(ComputeMetrics(causal=False)) < 0.6
    assert ComputeMetrics()((rng.normal(size=logits.shape), tokens))["roc_auc"] < 0.6


def test_compute_metrics_on_other_outputs_absent_classes_and_errors():
    compute_metrics, logits = ComputeMetrics(), np.array([[3.0, 0, 0], [0, 3, 0]])
    compute_metrics((logits, np.array([1, 0])), compute_result=False)
    with refuses("NaN"):
        compute_metrics((logits * np.nan, np.array([1, 0])))
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="labels 2 have") as caught:
        metrics = compute_metrics(((logits, "hidden states"), np.array([0, 1]), "inputs"))
    assert (metrics, len(caught)) == ({"roc_auc": 1, "average_precision": 1}, 1)
    assert compute_metrics((logits[:, :1], np.array([1, 0])))["roc_auc"] == 1
    with refuses("2 kinds of labels"):
        compute_metrics(((logits, logits), (np.array([0, 1]),) * 2))


def split(n_classes):
    rows = *make_rows(n_classes), *make_rows(n_classes, seed=1)
    return dict(zip(("X_train", "y_train", "X_valid", "y_valid"), rows, strict=True))


def check_stops_at_the_best(found, history):
    probabilities = found["model"].predict_proba(found["X_valid"])  # of the iteration that it kept
    scores = probabilities if probabilities.shape[1] > 2 else probabilities[:, 1]
    assert_close(roc_auc_score(found["y_valid"], scores, multi_class="ovr"), max(history), 1e-6)
    assert 0 < np.argmax(history) == len(history) - 6


@pytest.mark.parametrize("n_classes", [2, 3])
def test_xgboost(n_classes):
    with pytest.importorskip("xgboost").config_context(nthread=1):
        found = run("XGBoost", **split(n_classes))
    check_stops_at_the_best(found, found["model"].evals_result()["validation_0"]["roc_auc"])


@pytest.mark.parametrize("n_classes", [2, 3])
def test_lightgbm(n_classes):
    pytest.importorskip("lightgbm")
    found = run("LightGBM", **split(n_classes))
    check_stops_at_the_best(found, found["model"].evals_result_["valid_0"]["roc_auc"])


@pytest.mark.parametrize("classes", [[0, 1], [0, 1, 2], ["ok", "fraud", "error"]])
def test_grid_search(classes):
    features, labels = make_rows(len(classes))
    labels, estimator, grid = np.array(classes)[labels], LogisticRegression(), {"C": [0.001, 1]}
    found = run("GridSearchCV", estimator=estimator, grid=grid, X_train=features, y_train=labels)
    expected = GridSearchCV(estimator, grid, scoring="roc_auc_ovr").fit(features, labels)
    assert_close(*(search.cv_results_["mean_test_score"] for search in (found["search"], expected)))
