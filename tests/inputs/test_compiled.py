"""Calls from inside ``torch.compile``, which would rewrite NumPy's operations as PyTorch's."""

import subprocess
import sys

import numpy as np
import pytest

import gpuauc
from tests.arrays import CHECKOUT, assert_close
from tests.outcomes import warns_undefined

torch = pytest.importorskip("torch")

# PyTorch 2.11 warns of its own code as it loads the compiler on a machine with a GPU.
pytestmark = pytest.mark.filterwarnings("ignore:`torch.jit.script_method`:DeprecationWarning")


def answers(labels, scores):
    scores = 2 * scores
    evaluation = gpuauc.evaluate(labels, scores)
    return [
        gpuauc.roc_auc_score(labels, scores),
        gpuauc.average_precision_score(labels, scores),
        gpuauc.auc(*gpuauc.roc_curve(labels, scores)[:2]),
        gpuauc.precision_recall_curve(labels, scores)[0],
        gpuauc.det_curve(labels, scores)[0],
        gpuauc.confusion_matrix_at_thresholds(labels, scores)[0],
        gpuauc.grouped_roc_auc(labels, scores, torch.arange(len(labels)) // 4).mean(),
        gpuauc.grouped_average_precision(labels, scores, torch.zeros_like(labels)).n_undefined,
        gpuauc.confidence_interval(labels, scores).low,
        gpuauc.compare(labels, scores, -scores).pvalue,
        evaluation.at_fpr(0.1).threshold,
        evaluation.eer().rate,
    ]


def test_every_function_inside_a_compiled_step():
    step = torch.compile(answers, backend="eager")
    for rows in 20, 30:
        labels = torch.arange(rows) % 2
        scores = torch.tensor(np.random.default_rng(rows).random(rows, np.float32))
        for actual, expected in zip(step(labels, scores), answers(labels, scores), strict=True):
            assert_close(actual, expected)


@pytest.mark.parametrize("called_before", ["roc_auc_score", "evaluate"])
def test_a_step_compiled_after_some_plain_calls(called_before):
    """In a new process, where no other function has been called."""
    script = f"""
import gpuauc, torch, torch._dynamo
from tests.inputs.test_compiled import answers
torch._dynamo.config.fail_on_recompile_limit_hit = True
labels, scores = torch.arange(20) % 2, torch.arange(20.0) % 7
gpuauc.{called_before}(labels, scores)
compiled = torch.compile(answers, backend="eager")(labels, scores)
assert compiled[:3] == answers(labels, scores)[:3]
"""
    subprocess.run([sys.executable, "-c", script], cwd=CHECKOUT, check=True)


def test_a_question_that_is_passed_no_tensor():
    evaluation = gpuauc.evaluate([0, 1, 0, 1], np.float32([1, 2, 3, 4]))
    torch.compiler.reset()
    step = torch.compile(lambda scores: scores * evaluation.at_fpr(0.1).threshold, backend="eager")
    assert step(torch.ones(1)).item() == 4


def test_a_warning_still_points_at_the_caller():
    torch.compiler.reset()  # which loads the compiler
    with warns_undefined():
        gpuauc.roc_auc_score([1, 1], [0.1, 0.2])
