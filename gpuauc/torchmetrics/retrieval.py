"""``torchmetrics.retrieval.RetrievalAUROC``: ROC AUC for each query or user, and their mean."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable
from typing import Any, Literal

import torch
from torch import Tensor

from gpuauc._inputs.options import check_choice, check_max_fpr, read_count
from gpuauc._metrics.roc_auc import roc_auc_up_to
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.accumulator import Accumulator
from gpuauc._warnings import warn
from gpuauc.torchmetrics._errors import reword
from gpuauc.torchmetrics._job import Job
from gpuauc.torchmetrics._metric import StoredMetric
from gpuauc.torchmetrics._queries import QueryStore

__all__ = ["RetrievalAUROC"]

_AGGREGATIONS = "mean", "median", "min", "max"


class RetrievalAUROC(StoredMetric[Tensor]):
    """The ROC AUC within each query, aggregated. A query's rows may span batches and ranks.

    Parameters
    ----------
    empty_target_action : {"skip", "neg", "pos", "error"}, optional
        By default, and with "skip", a query with only one class is left out; the default warns.
        "neg" counts it as 0, as torchmetrics does. "pos" counts a query without positives as 1,
        and "error" refuses one.
    ignore_index : int, optional
        Drop the rows with this target.
    top_k : int, optional
        Rank only each query's highest scores, and any that tie with the last of them.
    max_fpr : float, optional
        As for `gpuauc.roc_auc_score`.
    aggregation : {"mean", "median", "min", "max"} or callable
        A function is called as ``aggregation(values, dim=None)``.

    Examples
    --------
    >>> import torch
    >>> from gpuauc.torchmetrics.retrieval import RetrievalAUROC
    >>> preds, target = torch.tensor([0.1, 0.2, 0.3, 0.4]), torch.tensor([0, 1, 1, 0])
    >>> RetrievalAUROC()(preds, target, indexes=torch.tensor([7, 7, 9, 9]))
    tensor(0.5000)
    """

    higher_is_better = True

    def __init__(
        self,
        empty_target_action: Literal["skip", "neg", "pos", "error"] | None = None,
        ignore_index: int | None = None,
        top_k: int | None = None,
        max_fpr: float | None = None,
        aggregation: Literal["mean", "median", "min", "max"] | Callable[..., Tensor] = "mean",
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        actions = None, "skip", "neg", "pos", "error"
        check_choice("empty_target_action", empty_target_action, actions)
        check_max_fpr(max_fpr)
        if not callable(aggregation):
            check_choice("aggregation", aggregation, _AGGREGATIONS, " or a function")
        self.empty_target_action, self.aggregation = empty_target_action, aggregation
        self.ignore_index, self.max_fpr = ignore_index, max_fpr
        self.top_k = None if top_k is None else read_count("top_k", top_k, 1)
        self._has_warned = False
        device = "cpu" if self.compute_on_cpu else "auto"
        template = Accumulator(ignore_index=ignore_index, device=device, grouped=True)
        self._keep_rows_in(QueryStore(template))

    def update(self, preds: Tensor, target: Tensor, indexes: Tensor) -> None:
        """Copy a batch in. ``indexes`` names each row's query."""
        if indexes is None:
            raise ValueError("indexes is None. Pass the query of each row.")
        try:
            self.rows[0]._store.update(preds, target, indexes)
        except Exception as error:
            reword(error)
            raise

    def _result(self, store: QueryStore, job: Job, dtype: torch.dtype) -> Tensor:
        try:
            scores = store.scores(roc_auc_up_to(self.max_fpr), self.top_k, job)
            values = self._counted(torch.as_tensor(scores.values), torch.as_tensor(scores.n_pos))
        except NoRowsError:
            values = torch.empty(0)
        if not len(values):
            warn(f"{type(self).__name__} has no query with both classes, so it is NaN.")
            return torch.tensor(math.nan, dtype=dtype, device=self.device)
        if callable(self.aggregation):
            return self.aggregation(values.to(self.device, dtype), dim=None)
        aggregate: Tensor = getattr(values, self.aggregation)()
        return aggregate.to(self.device, dtype)

    def _counted(self, values: Tensor, n_pos: Tensor) -> Tensor:
        """The values of the queries that count."""
        action, is_empty = self.empty_target_action, n_pos == 0
        if action == "error" and is_empty.any():
            raise ValueError(
                f"There is no positive target in {int(is_empty.sum())} of {len(values)} queries. "
                'Pass empty_target_action="skip" to leave those out.'
            )
        if action == "neg":
            return values.nan_to_num(0)
        if action == "pos":
            values = values.masked_fill(is_empty, 1)
        defined = values[~values.isnan()]
        if action is None and 0 < len(defined) < len(values) and not self._has_warned:
            self._has_warned = True
            warn(
                f"{len(values) - len(defined)} of {len(values)} queries have only one class, so "
                f'{type(self).__name__} leaves them out. empty_target_action="skip" does so '
                'silently, and "neg" counts them as 0.'
            )
        return defined


sys.modules[f"{__name__}.auroc"] = sys.modules[__name__]  # where torchmetrics defines it
