"""Which shapes go together, and what to say when they do not."""

from __future__ import annotations

Shape = tuple[int, ...]


def column_shape(shape: Shape) -> Shape:
    """(n, 1) counts as (n,)."""
    return shape[:1] if shape[1:] == (1,) else shape


def mismatch(name: str, shape: Shape, other: str, other_shape: Shape, hint: str = "") -> ValueError:
    if len(shape) == len(other_shape) == 1:
        found = f"{name} has {shape[0]} rows but {other} has {other_shape[0]}"
    else:
        found = f"{name} has shape {shape} but {other} has shape {other_shape}"
    return ValueError(f"{found}.{hint or ' Pass one value for each row, in the same order.'}")


def check_binary_shapes(labels: Shape, scores: Shape, score_name: str, *, pool: bool) -> None:
    if column_shape(labels) == column_shape(scores):
        if pool or len(column_shape(labels)) == 1:
            return
        raise ValueError(
            f"y_true and {score_name} have shape {labels}, but this needs 1-D binary input. "
            "Pick one column, or pool all cells with gpuauc.evaluate()."
        )
    hint = ""
    if scores == (*labels, 1):
        hint = f" Drop its last axis, with {score_name}[..., 0]."
    elif scores[:-1] == column_shape(labels):
        column = "[:, 1]" if len(scores) == 2 else "[..., 1]"
        hint = f" Pass the positive class's column, such as {score_name}{column}."
    elif labels[:-1] == column_shape(scores):
        hint = (
            " If y_true is one-hot, pass the positive class's column of it; "
            "otherwise the arguments may be swapped: y_true is first."
        )
    raise mismatch("y_true", labels, score_name, scores, hint)


def check_matrix_shapes(labels: Shape, scores: Shape, score_name: str) -> None:
    """The labels are per row (multi-class) or per cell (multilabel) of 2-D scores."""
    if len(scores) == 2 and labels in (scores, scores[:1]):
        return
    hint = ""
    if len(scores) > 2:
        hint = " Reshape [batch, tokens, classes] to [batch * tokens, classes]."
    elif len(labels) == 2:
        hint = " Pass one score for each cell of y_true."
    raise mismatch("y_true", labels, score_name, scores, hint)
