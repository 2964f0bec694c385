"""Every class and function of the curve family, beside torchmetrics' own."""

import functools
import importlib
import inspect
import re

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close
from tests.outcomes import refuses
from tests.streams.test_torchmetrics import ours, place, problem, tensors, theirs, torch  # noqa: F401

FAMILY = {
    "AUROC": ("auroc", {}),
    "AveragePrecision": ("average_precision", {}),
    "LogAUC": ("logauc", {"fpr_range": (0.03, 0.4)}),
    "EER": ("eer", {}),
    "ROC": ("roc", {}),
    "PrecisionRecallCurve": ("precision_recall_curve", {}),
    "RecallAtFixedPrecision": ("recall_at_fixed_precision", {"min_precision": 0.55}),
    "PrecisionAtFixedRecall": ("precision_at_fixed_recall", {"min_recall": 0.55}),
    "SpecificityAtSensitivity": ("specificity_at_sensitivity", {"min_sensitivity": 0.55}),
    "SensitivityAtSpecificity": ("sensitivity_at_specificity", {"min_specificity": 0.55}),
}
TASKS = "binary", "multiclass", "multilabel"
every_name = pytest.mark.parametrize("name", FAMILY)
every_task = pytest.mark.parametrize("task", TASKS)


def assert_same(actual, expected, name=None):
    # torchmetrics' LogAUC finds the ends of its range among points that an unstable sort has mixed.
    # tests/test_routes.py checks ours to the last digits.
    tolerance = {"atol": 2e-4, "rtol": 0} if name == "LogAUC" else {}
    torch.testing.assert_close(actual, expected, equal_nan=True, **tolerance)


def results(name, *batch, **keywords):
    """Our function's and torchmetrics'."""
    function, own = FAMILY[name]
    return [getattr(m.functional, function)(*batch, **own | keywords) for m in (ours, theirs)]


@every_name
@every_task
@pytest.mark.parametrize("thresholds", [None, 40])
def test_a_change_of_import(place, name, task, thresholds):  # noqa: F811
    preds, target, keywords = problem(task, place, images=True)
    keywords |= FAMILY[name][1] | {"thresholds": thresholds}
    metrics = [getattr(m.classification, name)(**keywords).to(place) for m in (ours, theirs)]
    assert len({type(metric).__name__ for metric in metrics}) == 1
    for batch in zip(preds.chunk(2), target.chunk(2), strict=True):
        assert_same(*(metric(*batch) for metric in metrics), name)
    assert_same(*(metric.compute() for metric in metrics), name)
    assert_same(*results(name, preds, target, **keywords), name)


@pytest.mark.parametrize("name", sorted({*FAMILY} - {"LogAUC"}))
@every_task
def test_thresholds_that_leave_rows_out(place, name, task):  # noqa: F811
    preds, target, keywords = problem(task, place)
    assert_same(*results(name, preds, target, **keywords, thresholds=[0.1, 0.3, 0.3, 0.5, 0.8]))


@pytest.mark.parametrize("name", ["ROC", "PrecisionRecallCurve"])
def test_a_curve_keeps_the_order_of_its_thresholds(name):
    preds, target, keywords = problem("binary", "cpu")
    assert_same(*results(name, preds, target, **keywords, thresholds=[0.5, 1.0, 0.0, 0.2]))


@pytest.mark.parametrize("thresholds", [None, 40])
@pytest.mark.parametrize(
    ("name", "task", "keywords"),
    [
        ("AUROC", "binary", {"max_fpr": 0.2}),
        ("AUROC", "multiclass", {"average": "weighted"}),
        ("AUROC", "multiclass", {"average": "none"}),
        ("AUROC", "multilabel", {"average": "micro"}),
        ("AveragePrecision", "multiclass", {"average": None}),
        ("AveragePrecision", "multilabel", {"average": "weighted"}),
        ("AveragePrecision", "multilabel", {"average": "micro"}),
        ("LogAUC", "multilabel", {"average": "macro"}),
        ("ROC", "multiclass", {"average": "micro"}),
        ("ROC", "multiclass", {"average": "macro"}),
        ("PrecisionRecallCurve", "multiclass", {"average": "micro"}),
        ("EER", "multiclass", {"average": "micro"}),
        ("EER", "multiclass", {"average": "macro"}),
    ],
)
def test_options(place, name, task, keywords, thresholds):  # noqa: F811
    preds, target, common = problem(task, place)
    assert_same(*results(name, preds, target, **common, **keywords, thresholds=thresholds))


@every_name
def test_multiclass_logits(place, name):  # noqa: F811
    preds, target, keywords = problem("multiclass", place)
    assert_same(*results(name, preds[:200].log(), target[:200], **keywords), name)


def test_the_macro_precision_recall_curve_is_the_mean_recall_at_each_precision():
    preds, target, keywords = problem("multiclass", "cpu")
    batch, functional = (preds[:20], target[:20]), ours.functional
    precisions, recalls, _ = functional.precision_recall_curve(*batch, **keywords, average="macro")
    expected = [
        functional.recall_at_fixed_precision(*batch, **keywords, min_precision=floor)[0].mean()
        for floor in (precisions - 1e-6).clamp(0).tolist()
    ]
    assert_same(recalls, torch.stack(expected))


def positional(function):
    parameters = inspect.signature(function).parameters.values()
    return [
        (each.name, each.default)
        for each in parameters
        if each.kind is each.POSITIONAL_OR_KEYWORD
        and each.name not in ("validate_args", "normalization")
    ]


@every_name
@pytest.mark.parametrize("task", ["", *TASKS])
def test_modules_and_arguments_are_torchmetrics_own(name, task):
    function = f"{task}_{FAMILY[name][0]}".lstrip("_")
    for package, member in (
        ("classification", task.title() + name),
        (
            "functional.classification",
            function,
        ),
    ):
        original = getattr(importlib.import_module(f"torchmetrics.{package}"), member)
        twin = getattr(importlib.import_module(f"gpuauc.{original.__module__}"), member)
        assert twin.__name__ == member
        if inspect.isclass(twin):
            twin, original = (cls.__init__ if task else cls.__new__ for cls in (twin, original))
        assert positional(twin) == positional(original)


def test_thresholds_are_in_the_scores_own_units_and_precision():
    preds, target = tensors("cpu", [20, 30, 40 + 1e-9, 50], [0, 0, 1, 1])
    preds = preds.double() + torch.tensor([0, 0, 1e-9, 0], dtype=torch.float64)
    recall, threshold = ours.functional.recall_at_fixed_precision(preds, target, "binary", 1.0)
    assert (recall, threshold) == (1, preds[2])
    assert ours.functional.roc(preds, target, "binary")[2].tolist() == [np.inf, *preds.flip(0)]


def test_a_specificity_that_is_just_met():
    preds, target = torch.arange(12.0), torch.tensor([0] * 9 + [1, 0, 1])
    assert ours.functional.sensitivity_at_specificity(preds, target, "binary", 0.9) == (1, 9)


def test_a_floor_that_no_threshold_reaches():
    batch, functional = tensors("cpu", [0.1, 0.2, 0.7, 0.8], [0, 1, 1, 0]), ours.functional
    assert_close(functional.recall_at_fixed_precision(*batch, "binary", 0.9), [0, np.nan])
    assert_close(functional.precision_at_fixed_recall(*batch, "binary", 1, [0.5]), [np.nan] * 2)
    assert functional.specificity_at_sensitivity(*batch, "binary", 1, [0.5]) == (0, -np.inf)
    assert functional.sensitivity_at_specificity(*batch, "binary", 1, [0.5]) == (0, np.inf)


@every_name
@pytest.mark.parametrize("thresholds", [None, 5])
@pytest.mark.parametrize("label", [0, -100], ids=["no positives", "no rows"])
def test_no_made_up_zero(name, thresholds, label):
    function, keywords = FAMILY[name]
    keywords = {**keywords, "thresholds": thresholds, "ignore_index": -100}
    batch = tensors("cpu", [0.2, 0.6], [label] * 2)
    with pytest.warns(gpuauc.UndefinedMetricWarning) as caught:
        result = getattr(ours.functional, function)(*batch, "binary", **keywords)
    assert len(caught) == 1
    if name != "PrecisionRecallCurve":  # which is scikit-learn's, as in torchmetrics
        assert (result[1] if isinstance(result, tuple) else result).isnan().all()


@every_name
@pytest.mark.parametrize("thresholds", [None, 5])
def test_nan_is_refused(place, name, thresholds):  # noqa: F811
    function, keywords = FAMILY[name]
    batch = tensors(place, [0.2, np.nan], [0, 1])
    with refuses("NaN"):
        getattr(ours.functional, function)(*batch, "binary", **keywords, thresholds=thresholds)


@pytest.mark.parametrize("name", ["AUROC", "ROC", "PrecisionRecallCurve", "PrecisionAtFixedRecall"])
@pytest.mark.parametrize("task", ["binary", "multiclass"])
def test_plot(name, task):
    pytest.importorskip("matplotlib").use("Agg")
    from matplotlib import pyplot

    preds, target, keywords = problem(task, "cpu")
    options = {"score": True} if name in ("ROC", "PrecisionRecallCurve") else {}
    drawn = []
    for module in ours, theirs:
        metric = getattr(module, name)(**keywords, **FAMILY[name][1])
        metric.update(preds, target)
        figure, axes = metric.plot(**options)
        lines = [(line.get_label(), line.get_xydata().round(4).tolist()) for line in axes.lines]
        drawn.append((axes.get_xlabel(), axes.get_ylabel(), lines))
        pyplot.close(figure)
    assert drawn[0] == drawn[1]


@pytest.mark.parametrize(
    ("name", "task", "thresholds"),
    [
        ("LogAUC", "multiclass", None),
        ("PrecisionAtFixedRecall", "multiclass", None),
        ("PrecisionAtFixedRecall", "binary", [0.3, 0.5]),
        ("AveragePrecision", "multiclass", 9),
        ("ROC", "multilabel", 9),
    ],
)
def test_rows_on_either_backend(device, monkeypatch, name, task, thresholds):
    """Host tensors, so that the emulator can run this too."""
    preds, target, keywords = problem(task, "cpu")
    batch = preds[:40].logit(), target[:40]
    function = getattr(ours.functional, FAMILY[name][0])
    keywords |= FAMILY[name][1] | {"thresholds": thresholds}
    expected = function(*batch, **keywords)
    monkeypatch.setattr(
        ours._arguments, "new_store", functools.partial(ours._arguments.new_store, device=device)
    )
    assert_same(function(*batch, **keywords), expected)


def test_probabilities_that_round_to_under_zero_reach_the_lowest_threshold():
    preds = torch.tensor([-1e-7, -1e-7, -1e-7, 0.2, 0.8, 0.9])
    assert ours.AUROC("binary", thresholds=101)(preds, torch.tensor([0, 0, 0, 0, 1, 1])) == 1


def test_logits_are_not_binned_as_given():
    rows, options = (torch.eye(3) * 4 - 2, torch.arange(3)), {"num_classes": 3}
    with refuses("outside [0, 1]", "softmax=False", "leave out thresholds="):
        ours.AUROC("multiclass", **options, thresholds=101, softmax=False)(*rows)
    assert ours.AUROC("multiclass", **options, thresholds=101)(*rows) == 1
    assert ours.AUROC("multiclass", **options, softmax=False)(*rows) == 1


def test_thresholds_take_a_squeezed_batch_of_one_row():
    metric = ours.AUROC("multiclass", num_classes=3, thresholds=101)
    for preds, target in zip(torch.eye(3) * 4 - 2, torch.arange(3), strict=True):
        metric.update(preds, target)
    assert metric.compute() == 1
    with refuses("preds", "axis 1"):
        metric.update(torch.arange(4), torch.arange(4) % 3)


@pytest.mark.parametrize(("saved", "loaded"), [(None, True), (True, None), (False, None)])
def test_bins_do_not_load_into_a_metric_with_another_softmax(saved, loaded):
    source, metric = (
        ours.AUROC("multiclass", num_classes=3, thresholds=11, softmax=softmax)
        for softmax in (saved, loaded)
    )
    source.persistent(True)
    source.update(torch.eye(3), torch.arange(3))
    with refuses("softmax", "alike"):
        metric.load_state_dict(source.state_dict())


@pytest.mark.parametrize(
    ("keywords", "preds", "target", "advice"),
    [
        ({}, [0.1, 0.9], [1, 2], "target == c"),
        ({}, [0, 1], [0.1, 0.9], "after the scores"),
        ({}, [0.1, float("nan")], [0, 1], "ignore_index"),
        ({}, [0.1, 0.2, 0.3], [0, 1, 2], "ignore_index"),
        ({"num_classes": 3}, np.eye(3).tolist(), [1, 2, 3], "from 0"),
    ],
)
def test_errors_advise_only_what_exists_here(keywords, preds, target, advice):
    task = "multiclass" if keywords else "binary"
    for call in (
        ours.AUROC(task, **keywords),
        functools.partial(ours.functional.auroc, task=task, **keywords),
    ):
        with refuses(advice) as caught:
            call(torch.tensor(preds), torch.tensor(target))
        assert not re.search("pos_label|mask=|labels=|y_true|y_score", str(caught.value))
