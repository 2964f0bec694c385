"""A ``torchmetrics.Metric`` whose rows lie in a store, and never all go to every rank."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

import torch
from torchmetrics import Metric

from gpuauc._streams.accumulator import Accumulator
from gpuauc._torch import untraced
from gpuauc.torchmetrics._errors import reword
from gpuauc.torchmetrics._job import Job
from gpuauc.torchmetrics._rows import Rows, decode, encode
from gpuauc.torchmetrics._store import MAIN, Store

Result = TypeVar("Result")
STATE = "rows"
# ``Module.__setattr__`` is slow, and has nothing to do for these.
_SET_EACH_STEP = {STATE, "_computed", "_update_count", "_forward_cache", "_enable_grad", "_to_sync"}


class StoredMetric(Metric, Generic[Result]):
    """``rows`` is a state like any other, so a subclass may add its own beside it.

    torchmetrics' sync passes over it, since it holds no tensor. ``compute`` does the exchange.
    """

    __jit_unused_properties__: ClassVar[list[str]] = [
        *Metric.__jit_unused_properties__,
        "accumulator",
    ]
    is_differentiable = False
    full_state_update = False
    plot_lower_bound, plot_upper_bound = 0.0, 1.0

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if self.dist_sync_fn is not None:
            raise ValueError("dist_sync_fn= gathers all rows, which gpuauc avoids. Leave it out.")

    def _keep_rows_in(self, store: Store) -> None:
        self.add_state(STATE, [])
        self.rows = [Rows(store)]

    def _result(self, store: Any, job: Job, dtype: torch.dtype) -> Result:
        raise NotImplementedError

    @property
    def accumulator(self) -> Accumulator | None:
        """This rank's rows, for any other question. With ``thresholds`` there are none."""
        accumulator: Accumulator | None = self.rows[0]._store.public_accumulator()
        return accumulator

    @accumulator.setter
    def accumulator(self, accumulator: Accumulator) -> None:
        store = self.rows[0]._store.emptied()
        store._merge_accumulators({MAIN: accumulator})
        self.rows, self._computed = [Rows(store)], None

    @torch.jit.unused
    @untraced
    def forward(self, *args: Any, **kwargs: Any) -> Result:
        """Update, and return this batch's own value. A batch that is refused leaves no trace."""
        before, (rows,) = dict(vars(self)), self.rows
        is_ours = not rows._is_written_by_another(self)
        self.rows = [Rows(rows._store.emptied())]  # torchmetrics leaves the batch in here
        try:
            result: Result = super().forward(*args, **kwargs)
            if is_ours:
                rows._store.merge(self.rows[0]._store)
        except BaseException:
            vars(self).update(before)
            raise
        self.rows = [rows]
        return result

    @untraced
    def compute(self) -> Result:
        """The value for all rows since `reset`, and under DDP for those of all ranks."""
        job = Job(self._is_synced and torch.distributed.is_initialized(), self.process_group)
        dtype = torch.promote_types(self.dtype, torch.float32)
        try:
            return self._result(self.rows[0]._store, job, dtype)
        except BaseException as error:
            reword(error)  # on a GPU, bad values are found only now
            self.unsync(self._is_synced)  # or the next call would only say "already synced"
            raise

    def reset(self) -> None:
        # torchmetrics would empty the list in place, though a wrapper may have taken it.
        store, self.rows = self.rows[0]._store, []
        super().reset()
        self.rows = [Rows(store.emptied())]

    def merge_state(self, incoming_state: Any) -> None:
        """Add the rows of a metric like this one, ours or torchmetrics', or of its state."""
        is_metric = isinstance(incoming_state, Metric)
        states = incoming_state.metric_state if is_metric else incoming_state
        names = {*states} if isinstance(states, Mapping) else set()
        if not (STATE in names or names >= {*self.rows[0]._store.torchmetrics_states}):
            raise TypeError(
                f"Only a metric like this one, or its metric_state, can be merged into "
                f"{type(self).__name__}, not {type(incoming_state).__name__}."
            )
        self._reduce_states(dict(states))
        self._computed = None
        self._update_count += incoming_state.update_count if is_metric else 1

    def plot(self, val: Any = None, ax: Any = None) -> Any:
        """Plot one or several results, as torchmetrics does."""
        return self._plot(val, ax)

    def state_dict(  # type: ignore[override]
        self, destination: Any = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        """After ``persistent(True)``, it has this rank's rows as one tensor of bytes."""
        states = super().state_dict(destination, prefix, keep_vars=keep_vars)
        if prefix + STATE in states:
            states[prefix + STATE] = encode(self.rows[0]._store)
        return states

    # The hooks through which torchmetrics handles states

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *args: Any) -> None:
        store = self.rows[0]._store.emptied()
        names = [name for name in store.torchmetrics_states if name not in self._defaults]
        if states := {
            name: state_dict.pop(prefix + name)
            for name in (STATE, *names)
            if prefix + name in state_dict
        }:
            _add_states(store, states)
            self.rows, self._computed = [Rows(store)], None
            self._update_count = max(self._update_count, 1)
        super()._load_from_state_dict(state_dict, prefix, *args)

    def _copy_state_dict(self) -> dict[str, Any]:
        """What ``forward`` and ``sync`` set aside. Neither changes it, so it needs no copy."""
        rows, self.rows = self.rows, []
        try:
            return super()._copy_state_dict() | {STATE: rows}
        finally:
            self.rows = rows

    def _reduce_states(self, incoming_state: dict[str, Any]) -> None:
        super()._reduce_states({**incoming_state, STATE: []})
        _add_states(self.rows[0]._store, incoming_state)

    def _apply(self, fn: Callable[..., Any], exclude_state: Sequence[str] = ()) -> Any:
        before, result = self.device, super()._apply(fn, (*exclude_state, STATE))
        if self.device != before:
            self.rows[0].cpu()
        return result

    def __setattr__(self, name: str, value: Any) -> None:
        if name in _SET_EACH_STEP:
            vars(self)[name] = value
        else:
            super().__setattr__(name, value)


def _add_states(store: Store, states: Mapping[str, Any]) -> None:
    if STATE not in states:
        store.add_torchmetrics_states(states)
    elif isinstance(states[STATE], torch.Tensor):
        store.merge(decode(states[STATE]))
    else:
        for rows in states[STATE]:
            store.merge(rows._store)
