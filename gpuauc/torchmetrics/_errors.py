"""The library's errors in torchmetrics' terms, so that their advice can be followed here."""

from __future__ import annotations

import re

_REWORDINGS = {
    r"Pass pos_label=.*classes_\[1\]\.": "Pass target == c, where high scores mean class c.",
    r"Name the class of each score column with labels=": "Use column numbers, from 0, as targets",
    r"ignore_index= or mask=": "ignore_index=",
    r"with mask=": "by setting their targets to ignore_index",
    r"and they come first": "and they come after the scores",
    r"y_true is first": "target is second",
    r"use roc_auc_score\(\), or Accumulator\(": "use the multi-class form (",
    r"class_axis=1, but": "The classes belong on axis 1, but",
    r"\by_true\b": "target",
    r"\by_score\b": "preds",
    r"^groups\b": "indexes",
}


def reword(error: BaseException) -> None:
    if isinstance(error, ValueError | TypeError) and len(error.args) == 1:
        message = str(error)
        for pattern, replacement in _REWORDINGS.items():
            message = re.sub(pattern, replacement, message)
        error.args = (message,)
