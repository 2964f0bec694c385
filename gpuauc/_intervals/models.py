"""Read one or more models' scores for the same rows, and estimate the metric of each."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any, NamedTuple

from gpuauc._inputs.batch import Batch, drop_together, read_batch, read_other_model
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import without_moving
from gpuauc._inputs.groups import read_groups
from gpuauc._inputs.numbering import Numbering
from gpuauc._inputs.options import LabelOptions, check_choice
from gpuauc._inputs.shapes import align
from gpuauc._intervals.averages import estimate_of_matrix
from gpuauc._intervals.estimate import Estimate, estimate_of_rows, estimates_of_sample, ranked
from gpuauc._intervals.plan import Plan
from gpuauc._intervals.results import warn_if_unmeasured
from gpuauc._intervals.sample import sample_of
from gpuauc._metrics.averaging import Question


class Averaging(NamedTuple):
    """The keywords of `Question`, except that ``average`` may be "auto"."""

    average: str
    undefined: str
    multi_class: str


def read_models(
    plan: Plan,
    y_true: Any,
    scores: Mapping[str, Any],
    options: LabelOptions,
    sample_weight: Any,
    mask: Any,
    device: object,
) -> list[Batch]:
    """``scores`` is keyed by the name that an error should give each array."""
    (name, first), *others = scores.items()
    if plan.method == "bootstrap" and plan.rng is not None:  # a GPU draws other resamples
        device = without_moving(device, y_true, first)
    batch = read_batch(y_true, first, options, sample_weight, mask, device, score_name=name)
    with batch.backend:
        return [batch, *(read_other_model(batch, *other) for other in others)]


def estimate_models(
    plan: Plan, averaging: Averaging, batches: list[Batch], clusters: Any
) -> list[Estimate]:
    """Call it inside ``with backend:``."""
    average, first = averaging.average, batches[0]
    check_choice("average", average, ("auto", "macro", "weighted", "micro", "samples"))
    question = Question(plan.metric, "macro" if average == "auto" else average, *averaging[1:])
    if any(batch.scores.size > batch.labels.size for batch in batches):
        for batch in batches:  # ``softmax`` is then meant for the models that have two logits
            if batch.scores.size == batch.labels.size:
                batch.options = batch.options._replace(softmax=None)
    is_pooled = average == "auto" and first.labels.size == first.scores.size
    align(
        first,
        "binary" if is_pooled else None,
        pool=average in ("auto", "micro"),
        per_class=average not in ("auto", "micro"),
    )
    question.check(first.task)
    n_columns = None if first.task == "binary" else first.scores.shape[1]
    for batch in batches[1:]:
        align(batch, first.task, n_columns)
    numbering = None if clusters is None else read_groups(first, clusters, "clusters", dense=True)
    drop_together(batches)

    if first.task == "binary":
        estimates = _of_binary_rows(plan, batches, numbering)
        warn_if_unmeasured(plan, estimates[0])
        return estimates
    if plan.method == "bootstrap":
        raise ValueError(
            f"method='bootstrap' is for binary input, but this is {first.task}. Pass method='auto'."
        )
    estimate = functools.partial(estimate_of_matrix, plan, question, first.task, numbering)
    return [compute_checked(batch, estimate) for batch in batches]


def _of_binary_rows(plan: Plan, batches: list[Batch], clusters: Numbering | None) -> list[Estimate]:
    if len(batches) == 1:
        return [compute_checked(batches[0], functools.partial(estimate_of_rows, plan, clusters))]
    models = (compute_checked(batch, functools.partial(ranked, plan)) for batch in batches)
    model = next(models)
    sample = sample_of(model.rows, model.area, clusters)
    if plan.method == "bootstrap":  # every model must see the same resamples
        return estimates_of_sample(plan, sample, [model, *models])
    estimates = estimates_of_sample(plan, sample, [model])
    for model in models:  # one at a time, to bound the memory
        estimates += estimates_of_sample(plan, sample, [model])
    return estimates
