"""One model's metric on binary rows, with what its interval and its comparisons need."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._backends.types import Rows, Tally
from gpuauc._inputs.numbering import Numbering
from gpuauc._intervals import bootstrap
from gpuauc._intervals.areas import Placements
from gpuauc._intervals.influence import NO_ALLOWANCE, Allowance, RowInfluence
from gpuauc._intervals.plan import Plan
from gpuauc._intervals.sample import Sample, equal_rows_df, sample_of
from gpuauc._intervals.spread import Pair, t_quantile
from gpuauc._metrics.metric import Area
from gpuauc._ranking.tally import NoRowsError, rank_some, totals


@dataclass(slots=True)
class Estimate:
    value: float
    variance: float = math.nan
    df: float = math.inf
    allowance: Allowance = NO_ALLOWANCE
    # The units' influences, or for the bootstrap each resample's deviation from the value. Those of
    # a difference between two models are the differences of their terms.
    terms: Array = None
    unmeasured: float = 0.0  # variance that the terms do not show
    ranking: Array | None = None  # each row's entry, for the textbook methods
    problem: str = ""  # why there is no variance, if the value is defined


def estimate_of_tally(plan: Plan, tally: Tally) -> Estimate:
    """For independent rows without weights, whose identities do not matter."""
    value, sizes = plan.metric.of_tally(tally).value, totals(tally)[::-1]
    if math.isnan(value) or min(sizes) < 2:
        return Estimate(value, problem=_too_few(sizes, "rows"))
    if plan.method == "bootstrap":
        return _resampled(plan, bootstrap.resampler_of_counts(tally, plan.metric), [value])[0]
    influence = plan.influence(plan.metric, tally, value, sizes)
    neg, pos = influence.mean_squares()
    variance = neg / (sizes[0] - 1) + pos / (sizes[1] - 1)
    return _allowed_for(plan, Estimate(value, variance), influence, sizes, equal_rows_df(sizes))


class Ranked(NamedTuple):
    """One model's ranking of rows that keep their identity."""

    rows: Rows
    area: Area
    places: Tally | Placements


def ranked(plan: Plan, rows: Rows) -> Ranked:
    if plan.method == "auto" and plan.metric.counts_pairs and rows.weights is None:
        placements = Placements(rows)
        _, pos, neg = placements.count
        if not pos + neg:
            raise NoRowsError
        return Ranked(rows, Area(placements.count.share, pos, neg), placements)
    tally = rank_some(rows, locate=True)
    return Ranked(rows, plan.metric.of_tally(tally), tally)


def estimate_of_rows(plan: Plan, clusters: Numbering | None, rows: Rows) -> Estimate:
    if rows.weights is None and clusters is None:
        return estimate_of_tally(plan, rank_some(rows))
    model = ranked(plan, rows)
    return estimates_of_sample(plan, sample_of(rows, model.area, clusters), [model])[0]


def estimates_of_sample(plan: Plan, sample: Sample, models: Sequence[Ranked]) -> list[Estimate]:
    values = [model.area.value for model in models]
    if math.isnan(values[0]) or min(sample.counts) < 2:
        return [Estimate(value, problem=_too_few(sample.counts, sample.unit)) for value in values]
    if plan.method == "auto":
        return [linearised(plan, sample, model) for model in models]
    tallies = [model.places for model in models if isinstance(model.places, Tally)]  # all are
    if plan.method == "delong":
        estimates = [linearised(plan, sample, model) for model in models]
    else:
        resampler = bootstrap.resampler_of_sample(sample, tallies, plan.metric)
        estimates = _resampled(plan, resampler, values)
    for estimate, tally in zip(estimates, tallies, strict=True):
        estimate.ranking = tally.entry_of_row
    return estimates


def linearised(plan: Plan, sample: Sample, model: Ranked, lift: float = 0.0) -> Estimate:
    """From the rows' influences. That of each positive gains ``lift``."""
    value, places = model.area.value, model.places
    influence: RowInfluence = (
        plan.influence(plan.metric, places, value, sample.sizes)
        if isinstance(places, Tally)
        else places
    )
    terms, sizes = sample.influences(influence, lift)
    estimate = Estimate(value, sum_of_squares(sample.backend, terms), terms=terms)
    return _allowed_for(plan, estimate, influence, sizes, sample.df)


def sum_of_squares(backend: Backend, terms: Array, minus: Array | None = None) -> float:
    def of_block(span: slice) -> float:
        values = terms[span] if minus is None else terms[span] - minus[span]
        return float((values * values).sum())

    return math.fsum(backend.map(of_block, spans(len(terms), backend.block_size)))


def _allowed_for(
    plan: Plan, estimate: Estimate, influence: RowInfluence, sizes: Pair, df: float
) -> Estimate:
    """Add what the default method allows for beyond the variance."""
    if plan.method == "auto":
        estimate.df = df
        estimate.allowance = influence.allowance(
            sizes, estimate.variance, t_quantile(plan.tail, df)
        )
    return estimate


def _resampled(plan: Plan, resampler: bootstrap.Resampler, values: list[float]) -> list[Estimate]:
    replicates = bootstrap.replicate(resampler, plan.n_resamples, plan.rng, progress=plan.progress)
    if len(replicates) < 2:
        problem = "Too few resamples hold both classes, so the interval is NaN. Raise n_resamples."
        return [Estimate(value, problem=problem) for value in values]
    return [
        Estimate(value, float(column.var(ddof=1)), terms=column - value)
        for value, column in zip(values, replicates.T, strict=True)
    ]


def _too_few(counts: Pair, unit: str) -> str:
    return (
        f"A standard error needs each class in at least two {unit}, but positives are in "
        f"{counts[1]} and negatives in {counts[0]}. The interval is NaN."
    )
