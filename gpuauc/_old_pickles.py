"""Open the pickles of gpuauc 0.1.0, which name private modules that have since moved."""

from __future__ import annotations

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

from gpuauc._evaluation.evaluation import Evaluation

_MODULES = (
    "_api",
    "_api.curves",
    "_api.diagnosis",
    "_api.evaluation",
    "_api.groups",
    "_api.inference",
    "_api.operating",
    "_api.questions",
    "_api.scores",
    "_api.uncertainty",
    "_backends.data",
    "_backends.formats",
)


class _OldEvaluation(Evaluation):
    def __setstate__(self, old: dict[str, Any]) -> None:
        tally = old["_tally"]
        state = {"dtype": tally.format, "keys": tally.keys, "tp": tally.tp, "fp": tally.fp}
        state |= {name: old[name] for name in ("n_pos", "n_neg", "n_ignored")}
        super().__setstate__(state | {"effective": old["_effective"]})
        self.__class__ = Evaluation  # type: ignore[assignment]


class _OldQuestion:
    """The tuple in which a torchmetrics class kept its keywords. It loads as a dict of them."""

    def __new__(cls, *fields: Any) -> Any:
        _, average, undefined, _, max_fpr, _ = fields
        return {"average": average, "undefined": undefined, "max_fpr": max_fpr}


def register(public_names: dict[str, Any]) -> None:
    """Stand in for the old modules. Functions count too: a scikit-learn scorer holds one."""
    names = public_names | {
        "Evaluation": _OldEvaluation,
        "Question": _OldQuestion,
        "Tally": SimpleNamespace,
        "score_format": str,
    }
    for name in _MODULES:
        module = sys.modules[f"gpuauc.{name}"] = ModuleType(f"gpuauc.{name}")
        vars(module).update(names)
