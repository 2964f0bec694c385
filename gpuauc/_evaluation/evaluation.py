"""Rank once, ask many."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, Literal, TypeVar

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import score_format
from gpuauc._backends.select import HOST, Origin
from gpuauc._backends.types import Rows, Tally
from gpuauc._evaluation import calibration, diagnosis, operating_points, threshold_rules
from gpuauc._evaluation.class_sizes import class_sizes
from gpuauc._evaluation.detection_cost import DetectionCost, least_cost
from gpuauc._evaluation.entries import Entries, Trace
from gpuauc._evaluation.merged_entries import MergedEntries
from gpuauc._evaluation.operating_points import EqualErrorRate, OperatingPoint
from gpuauc._evaluation.pair_outline import PairOutline
from gpuauc._evaluation.sorted_negatives import SortedNegatives, entries_of_rare_positives
from gpuauc._evaluation.thinning import thin
from gpuauc._inputs.batch import Batch, read_batch
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import without_moving
from gpuauc._inputs.libraries import export
from gpuauc._inputs.options import (
    check_choice,
    read_count,
    read_label_options,
    read_number,
    read_range,
    read_rate,
)
from gpuauc._inputs.shapes import align
from gpuauc._intervals.estimate import estimate_of_tally
from gpuauc._intervals.plan import Method, MetricName, make_plan
from gpuauc._intervals.results import Interval, interval_of, warn_if_unmeasured
from gpuauc._metrics import curve_points
from gpuauc._metrics.average_precision import AVERAGE_PRECISION
from gpuauc._metrics.metric import Area, Metric
from gpuauc._metrics.roc_auc import ROC_AUC, partial_roc_auc
from gpuauc._metrics.tied_pair_fraction import TIED_PAIR_FRACTION
from gpuauc._ranking.entry_weights import share_of_tied_pairs, weights_at, weights_below
from gpuauc._ranking.pair_counts import twice_u
from gpuauc._ranking.scales import SCALES, name_of
from gpuauc._ranking.tally import rank_some, totals
from gpuauc._ranking.thresholds import threshold_at
from gpuauc._torch import untraced, untraced_methods

MAX_BINS = 10_000

HasThreshold = TypeVar("HasThreshold", OperatingPoint, EqualErrorRate, DetectionCost)


@untraced
def evaluate(
    y_true: Any,
    y_score: Any,
    *,
    sample_weight: Any = None,
    pos_label: Any = None,
    softmax: bool | None = None,
    class_axis: int | None = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> Evaluation:
    """Rank binary input once, for any number of questions.

    Parameters
    ----------
    y_true, y_score : arrays
        Binary labels, and one score for each or a column for each class. All the labels are pooled,
        as of ``[batch, tokens]``. With ``softmax=True``, thresholds are probabilities.
    pos_label : optional
        The positive class, unless the labels are in {0, 1} or {-1, 1}.
    sample_weight, softmax, class_axis, mask, ignore_index, device
        As for `roc_auc_score`.

    Returns
    -------
    Evaluation

    Examples
    --------
    >>> from gpuauc import evaluate
    >>> evaluation = evaluate([0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9])
    >>> evaluation
    Evaluation(n_pos=2, n_neg=2, n_ignored=0, roc_auc=0.75, average_precision=0.833333)
    >>> point = evaluation.at_fpr(0.1)
    >>> point.threshold, point.tpr
    (0.9, 0.5)
    """
    options = read_label_options(pos_label, ignore_index, softmax, class_axis)
    # The result stays on its device, where a later question could find the memory taken.
    place = without_moving(device, y_true, y_score)
    batch = read_batch(y_true, y_score, options, sample_weight, mask, place)
    with batch.backend:
        align(batch, "binary")
        return compute_checked(batch, functools.partial(_evaluation_of, batch))


def _evaluation_of(batch: Batch, rows: Rows) -> Evaluation:
    entries = entries_of_rare_positives(rows) or Entries(rank_some(rows, keys=True, weigh=True))
    tally = entries.tally
    sizes = class_sizes(rows, tally)
    n_ignored = len(rows.roles) - sizes.n_pos - sizes.n_neg
    return Evaluation(
        entries,
        **sizes._asdict(),
        n_ignored=n_ignored,
        has_two_columns=batch.class_axis is not None,
        origin=batch.origin,
    )


@untraced_methods
class Evaluation:
    """Ranked binary rows, from `evaluate`, `Accumulator.evaluate` or `evaluate_pairs`.

    It stays on the device that ranked the rows and holds none of the caller's arrays. A pickled
    copy loads on the CPU.

    Attributes
    ----------
    n_pos, n_neg : int
        The rows of each class, whatever their weights.
    n_ignored : int
        The rows dropped by ``mask``, ``ignore_index`` or a weight of zero.
    """

    def __init__(
        self,
        entries: Entries,
        *,
        n_pos: int,
        n_neg: int,
        n_ignored: int = 0,
        effective: tuple[int, int] | None = None,
        other_column_auc: float = math.nan,
        has_two_columns: bool = False,
        is_distance: bool = False,
        origin: Origin = HOST,
    ) -> None:
        self.n_pos, self.n_neg, self.n_ignored = n_pos, n_neg, n_ignored
        self._effective = effective or (n_pos, n_neg)  # the equal rows that each class is worth
        self._entries, self._tally = entries, entries.tally
        self._is_distance = is_distance  # if so, the ranked scores are the negated distances
        # For ``diagnose``: how another score column would do. Of two, it ranks in reverse.
        self._other_column_auc, self._has_two_columns = other_column_auc, has_two_columns
        self._origin = origin
        self._areas: dict[Metric, Area] = {}

    @property
    def is_exact(self) -> bool:
        """False if an accumulator's ``max_bytes`` has merged scores: results are approximate."""
        return self._entries.is_exact

    # Areas

    def roc_auc(self) -> float:
        """The chance that a positive outscores a negative, with a tie as one half."""
        return self._value(ROC_AUC)

    def average_precision(self) -> float:
        """The mean precision at the positives' scores."""
        return self._value(AVERAGE_PRECISION)

    def mann_whitney_u(self) -> float:
        """The number, or weight, of pairs in which the positive wins, with a tie as one half."""
        with self._tally.backend:
            if not self._tally.is_weighted:
                return twice_u(self._tally) / 2
            (neg, pos), (tn, _) = weights_at(self._tally), weights_below(self._tally)
            with np.errstate(over="ignore"):
                return float((pos * (tn + neg / 2)).sum())

    def tied_pair_fraction(self) -> float:
        """The share of positive-negative pairs whose scores are equal."""
        with self._tally.backend:
            if self._tally.is_weighted and all(totals(self._tally)):
                return share_of_tied_pairs(*weights_at(self._tally))
        return self._value(TIED_PAIR_FRACTION)

    def partial_roc_auc(
        self,
        *,
        fpr: tuple[float, float] | None = None,
        tpr: tuple[float, float] | None = None,
        standardize: bool = True,
    ) -> float:
        """The area under the ROC curve over a range of ``fpr``, or right of it over one of ``tpr``.

        With ``standardize``, on McClish's scale: 0.5 for chance and 1 for a perfect ranking.
        """
        check_choice("standardize", standardize, (True, False))
        if (fpr is None) == (tpr is None):
            raise ValueError("Pass exactly one range: fpr=(low, high) or tpr=(low, high).")
        axis = "fpr" if tpr is None else "tpr"
        low, high = read_range(axis, fpr if tpr is None else tpr)
        metric = partial_roc_auc(axis, low, high, standardize=standardize)
        with self._tally.backend:
            return metric.value(metric.of_tally(self._tally))

    # Curves

    def roc_curve(
        self, *, drop_intermediate: bool = True, max_points: int | None = None
    ) -> tuple[Any, ...]:
        """As `gpuauc.roc_curve`. ``max_points`` thins it for drawing, and keeps the low-FPR end."""
        return self._curve(curve_points.roc, drop_intermediate, max_points)

    def precision_recall_curve(
        self, *, drop_intermediate: bool = False, max_points: int | None = None
    ) -> tuple[Any, ...]:
        """As `gpuauc.precision_recall_curve`, with ``max_points`` as for `roc_curve`."""
        return self._curve(curve_points.precision_recall, drop_intermediate, max_points)

    def det_curve(
        self, *, drop_intermediate: bool = False, max_points: int | None = None
    ) -> tuple[Any, ...]:
        """As `gpuauc.det_curve`, with ``max_points`` as for `roc_curve`."""
        if self._tally.is_weighted:
            with self._tally.backend:
                weights_below(self._tally)  # which thinning keeps, but could not work out
        return self._curve(curve_points.det, drop_intermediate, max_points)

    # Operating points

    def at_threshold(self, threshold: float) -> OperatingPoint:
        """The outcome of ``y_score >= threshold``, or for distances of ``distance <= threshold``.

        As in NumPy and PyTorch, a Python number is first rounded to the precision of float scores.
        """
        score = self._oriented(read_number("threshold", threshold))
        if self._is_distance:
            threshold = np.float64(score) if hasattr(threshold, "dtype") else score
        with self._tally.backend:
            tally = self._entries.around_threshold(score)
            point = operating_points.point_at_threshold(tally, threshold, is_exact=self.is_exact)
            return self._in_users_units(point)

    def at_fpr(self, limit: float) -> OperatingPoint:
        """The highest TPR with an FPR of at most ``limit``; among equals, the lowest FPR."""
        limit = read_rate("limit", limit)
        point = self._choose(functools.partial(threshold_rules.at_fpr, limit=limit))
        return point._replace(fpr=limit) if point.fpr > limit else point  # by weights' rounding

    def at_tpr(self, floor: float) -> OperatingPoint:
        """The lowest FPR with a TPR of at least ``floor``; among equals, the highest TPR."""
        floor = read_rate("floor", floor)
        point = self._choose(functools.partial(threshold_rules.at_tpr, floor=floor))
        return point._replace(tpr=floor) if point.tpr < floor else point

    def at_precision(self, floor: float) -> OperatingPoint:
        """The highest recall with a precision of at least ``floor``, at its highest threshold.

        If no threshold is that precise, the point predicts nothing and its precision is NaN.
        """
        floor = read_rate("floor", floor)
        point = self._choose(
            functools.partial(threshold_rules.at_precision, floor=floor), needs_negatives=False
        )
        return point._replace(precision=floor) if point.precision < floor else point

    def best_threshold(self, criterion: Literal["youden", "f1"] = "youden") -> OperatingPoint:
        """The greatest TPR - FPR (Youden's J) or F1; among equals, the highest threshold."""
        check_choice("criterion", criterion, ("youden", "f1"))
        if criterion == "f1":
            return self._choose(threshold_rules.best_f1, needs_negatives=False)
        return self._choose(threshold_rules.best_youden)

    def eer(self) -> EqualErrorRate:
        """The equal error rate, interpolated where FPR = FNR, and the nearest threshold."""
        with self._tally.backend:
            tally = self._entries.around_equal_error()
            return self._in_users_units(operating_points.equal_error_rate(tally))

    def min_dcf(self, p_target: float = 0.01, c_miss: float = 1, c_fa: float = 1) -> DetectionCost:
        """The least ``c_miss * p_target * FNR + c_fa * (1 - p_target) * FPR``, and its threshold.

        As NIST does, it divides by the cost of accepting all rows or none, whichever is less.
        """
        with self._tally.backend:
            return self._in_users_units(least_cost(self._tally, p_target, c_miss, c_fa))

    # Calibration

    def brier_score(self) -> float:
        """The mean squared difference between label and score, for scores in [0, 1]."""
        with self._tally.backend:
            self._require_probabilities("brier_score")
            return calibration.brier_score(self._entries)

    def calibration_curve(self, n_bins: int = 10) -> tuple[Any, Any]:
        """The share of positives, and the mean score, in each equal bin of [0, 1] that has rows."""
        observed, predicted, _ = self._bins("calibration_curve", n_bins)
        with self._tally.backend:
            return export(observed, self._origin), export(predicted, self._origin)

    def expected_calibration_error(self, n_bins: int = 10) -> float:
        """The mean gap between the two arrays of `calibration_curve`, weighted by the rows."""
        observed, predicted, share = self._bins("expected_calibration_error", n_bins)
        return float(share @ abs(observed - predicted))

    # Judgement

    def confidence_interval(
        self,
        *,
        metric: MetricName = "roc_auc",
        max_fpr: float | None = None,
        min_tpr: float | None = None,
        method: Method = "auto",
        confidence_level: float = 0.95,
        n_resamples: int = 2000,
        rng: Any = None,
        progress: bool = False,
    ) -> Interval:
        """As `gpuauc.confidence_interval`, which also takes weighted rows and ``clusters``.

        Unless `is_exact`, each end moves out by as much as merging may have moved the estimate.
        """
        keywords = metric, max_fpr, min_tpr, method, confidence_level, n_resamples, rng, progress
        plan = make_plan(*keywords, is_weighted=False)
        self._entries.require_independence()
        if self._tally.is_weighted:
            raise ValueError(
                "An interval for weighted rows needs each row's weight, which an Evaluation does "
                "not keep. Call gpuauc.confidence_interval(y_true, y_score, sample_weight=...)."
            )
        with self._tally.backend:
            tally = self._entries.whole() if plan.influence.needs_every_entry else self._tally
            estimate = estimate_of_tally(plan, tally)
        warn_if_unmeasured(plan, estimate)
        interval = interval_of(plan, estimate)
        if isinstance(self._entries, MergedEntries):
            with self._tally.backend:
                return self._entries.widened(interval, plan.metric)
        return interval

    def diagnose(self) -> list[diagnosis.Finding]:
        """Likely mistakes, such as swapped labels or hard predictions. Healthy input has none."""
        entries, tally = self._entries, self._tally
        entries.require_scores("diagnose")
        with tally.backend:
            lowest, highest = self._score_range()
            auc = self._area(ROC_AUC).value
            symptoms = diagnosis.Symptoms(
                self.n_pos,
                self.n_neg,
                effective=self._effective,
                n_distinct=entries.count(),
                dtype=tally.format.name,
                prevalence=self._prevalence(),
                auc=auc,
                average_precision=self._area(AVERAGE_PRECISION).value,
                tied_pairs=self._area(TIED_PAIR_FRACTION).value,
                tied_by_merging=None if self.is_exact else entries.tied_by_merging(),
                score_range=(lowest, highest),
                other_column_auc=1 - auc if self._has_two_columns else self._other_column_auc,
                bins=calibration.bins(entries, 10) if 0 <= lowest <= highest <= 1 else None,
            )
        return diagnosis.findings(symptoms)

    def to_dict(self, prefix: str = "") -> dict[str, float]:
        """The headline numbers, for a logger. Each key starts with ``prefix``, such as "val/"."""
        numbers = {
            "roc_auc": self.roc_auc(),
            "average_precision": self._area(AVERAGE_PRECISION).value,
            "prevalence": self._prevalence(),
            "n_pos": self.n_pos,
            "n_neg": self.n_neg,
            "n_ignored": self.n_ignored,
        }
        return {prefix + name: number for name, number in numbers.items()}

    def __repr__(self) -> str:
        return (
            f"Evaluation(n_pos={self.n_pos}, n_neg={self.n_neg}, n_ignored={self.n_ignored}, "
            f"roc_auc={self._area(ROC_AUC).value:.6g}, "
            f"average_precision={self._area(AVERAGE_PRECISION).value:.6g}"
            f"{'' if self.is_exact else ', is_exact=False'})"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and arrays, so that a pickle outlives any change to the private classes."""
        tally, arrays = self._entries.stored()
        arrays |= {"keys": tally.keys, "tp": tally.tp, "fp": tally.fp}
        arrays |= zip(("neg", "pos"), tally.weights or (), strict=False)
        with tally.backend:
            arrays = {name: tally.backend.to_host(array) for name, array in arrays.items()}
        return arrays | {
            "dtype": tally.format.name,
            "scale": name_of(tally.scale),
            "is_distance": self._is_distance,
            "n_pos": self.n_pos,
            "n_neg": self.n_neg,
            "n_ignored": self.n_ignored,
            "effective": self._effective,
            "other_column_auc": self._other_column_auc,
            "has_two_columns": self._has_two_columns,
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        format = score_format(state.pop("dtype"))
        tally = Tally.unsegmented(CPU, format, state.pop("tp"), state.pop("fp"), state.pop("keys"))
        tally.scale = SCALES.get(state.pop("scale", ""))
        if "pos" in state:
            tally.weights = state.pop("neg"), state.pop("pos")
        entries = Entries(tally)
        if "negatives" in state:
            entries = SortedNegatives(tally, state.pop("negatives"))
        elif "first_keys" in state:
            entries = PairOutline(tally, state.pop("first_keys"))
        elif "is_merged" in state:
            entries = MergedEntries(tally, state.pop("is_merged"))
        Evaluation.__init__(self, entries, **state)

    def _area(self, metric: Metric) -> Area:
        if metric not in self._areas:
            with self._tally.backend:
                self._areas[metric] = metric.of_tally(self._tally)
        return self._areas[metric]

    def _value(self, metric: Metric) -> float:
        return metric.value(self._area(metric))

    def _prevalence(self) -> float:
        with self._tally.backend:
            pos, neg = totals(self._tally)
        return pos / (pos + neg)

    def _curve(
        self, trace: Trace, drop_intermediate: bool, max_points: int | None
    ) -> tuple[Any, ...]:
        entries = self._entries
        with self._tally.backend:
            if max_points is not None:  # a curve adds one point, which predicts nothing
                entries = Entries(thin(entries, read_count("max_points", max_points, 2) - 1))
            *axes, scores = entries.curve(trace, drop_intermediate)
            return tuple(export(array, self._origin) for array in (*axes, self._oriented(scores)))

    def _choose(
        self, rule: Callable[[Tally], int], *, needs_negatives: bool = True
    ) -> OperatingPoint:
        with self._tally.backend:
            point = operating_points.chosen_point(
                self._tally, rule, needs_negatives=needs_negatives
            )
        return self._in_users_units(point)

    def _oriented(self, values: Any) -> Any:
        """From ranked scores to the user's thresholds, or back. Subtracting avoids -0.0."""
        return 0 - values if self._is_distance else values

    def _in_users_units(self, result: HasThreshold) -> HasThreshold:
        return result._replace(threshold=self._oriented(result.threshold))

    def _bins(self, question: str, n_bins: int) -> calibration.Bins:
        n_bins = read_count("n_bins", n_bins, 1, MAX_BINS)
        with self._tally.backend:
            self._require_probabilities(question)
            return calibration.bins(self._entries, n_bins)

    def _score_range(self) -> tuple[float, float]:
        return threshold_at(self._tally, len(self._tally.tp)), threshold_at(self._tally, 1)

    def _require_probabilities(self, question: str) -> None:
        self._entries.require_scores(question)
        lowest, highest = self._score_range()
        if lowest < 0 or highest > 1:
            raise ValueError(
                f"{question} needs probabilities, but y_score runs from {lowest} to {highest}, "
                "outside [0, 1]. If these are logits, evaluate their sigmoid."
            )
