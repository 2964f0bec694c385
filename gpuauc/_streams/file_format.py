"""An accumulator's state as named NumPy arrays, for files, pickles and other ranks.

docs/streams.md lists the names. Reading checks every array, since kernels index by these values.
"""

from __future__ import annotations

import itertools
import os
from pathlib import Path
from typing import Any

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import FLOAT64, FORMAT_OF_DTYPE, Array, ScoreFormat, score_format
from gpuauc._backends.types import DROPPED, POSITIVE, Rows
from gpuauc._ranking.columns import Matrix
from gpuauc._ranking.entry_weights import steps
from gpuauc._streams.binary_state import BinaryState
from gpuauc._streams.group_keys import GroupKeys, as_bytes, from_bytes, merged_names
from gpuauc._streams.grouped_state import GroupedState
from gpuauc._streams.matrix_state import MatrixState, arrays_of
from gpuauc._streams.options import Options, read_options
from gpuauc._streams.score_counts import ScoreCounts
from gpuauc._streams.state import State

VERSION = 2
_MARK = "gpuauc_accumulator"
_WEIGHT_DTYPES = np.float32, np.float64

Arrays = dict[str, Array]


def write(path: str | os.PathLike[str], arrays: Arrays) -> None:
    """Replace the file at once or not at all."""
    target = Path(path).resolve()
    draft = target.with_name(f".gpuauc-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            draft.chmod(target.stat().st_mode)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: str | os.PathLike[str]) -> State:
    with Path(path).open("rb") as file:
        try:
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive) if _MARK in archive else {}
        except MemoryError:
            raise
        except Exception as error:  # zipfile and NumPy raise a dozen kinds for damaged bytes
            raise ValueError(
                f"{os.fspath(path)!r} is truncated, damaged or not a saved Accumulator. "
                "Pass a whole file that Accumulator.save() wrote."
            ) from error
    return decode(arrays, repr(os.fspath(path)))


def encode(state: State) -> Arrays:
    fields: dict[str, Any] = {
        _MARK: VERSION,
        **state.options._asdict(),
        "negative": state.negative,
        "n_not_summing": state.n_not_summing,
        "fault": state.fault,
    }
    if contents := state.contents and state.contents.on(CPU):
        fields["dtype"] = contents.format.name
    if isinstance(contents, BinaryState):
        fields |= _binary_fields(contents, "")
    elif isinstance(contents, MatrixState):
        fields |= {"n_given": contents.n_given, **arrays_of(contents.rows)}
        for index, column in enumerate(contents.columns):
            fields |= _binary_fields(column, f"column{index}_")
    elif isinstance(contents, GroupedState):
        fields |= _grouped_fields(contents)
    arrays = {name: np.asarray(value) for name, value in fields.items() if value is not None}
    return {**arrays, "n_arrays": np.asarray(len(arrays) + 1)}


def decode(arrays: Arrays, source: str) -> State:
    if _MARK not in arrays:
        raise ValueError(
            f"{source} is not a saved Accumulator. Pass a file that Accumulator.save() wrote."
        )
    fields = _Fields(arrays)
    try:
        if (version := fields.count(_MARK)) <= VERSION:
            return _snapshot(fields)
    except (KeyError, TypeError, ValueError) as error:
        raise ValueError(f"{source} is damaged ({error!r}). Save it again.") from error
    raise ValueError(
        f"{source} has format version {version}, but this gpuauc reads up to {VERSION}. "
        "Upgrade gpuauc."
    )


def _binary_fields(state: BinaryState, prefix: str) -> dict[str, Any]:
    fields = {"n_given": state.n_given, "plain": state.plain, "n_plain_neg": state.n_plain_neg}
    fields |= zip(("scores", "roles", "weights"), state.weighted or (), strict=False)
    for name in ("keys", "neg", "pos", "masks", "n_neg", "n_pos") if state.counts else ():
        fields[name] = getattr(state.counts, name)
    return {prefix + name: value for name, value in fields.items()}


def _grouped_fields(state: GroupedState) -> dict[str, Any]:
    fields: dict[str, Any] = {"n_given": state.n_given}
    if (rows := state.rows) and (keys := state.keys):
        fields |= {"scores": rows.scores, "roles": rows.roles, "weights": rows.weights}
        fields |= {"groups": keys.values, "group_dtype": keys.dtype.str, "names": keys.names}
        if keys.names is not None and keys.dtype.kind in "SU":  # NumPy would cut a final NUL
            names = as_bytes(keys.names)
            fields["names"] = np.frombuffer(b"".join(names), np.uint8)
            fields["name_ends"] = np.cumsum(list(map(len, names)), dtype=np.int64)
    return fields


class _Fields:
    def __init__(self, arrays: Arrays, prefix: str = "") -> None:
        self.arrays, self._prefix = arrays, prefix

    def __contains__(self, name: str) -> bool:
        return self._prefix + name in self.arrays

    def value(self, name: str) -> Any:
        return np.asarray(self.arrays[self._prefix + name]).item() if name in self else None

    def count(self, name: str, most: float = np.inf) -> int:
        value: int = self.value(name)
        _require(isinstance(value, int) and 0 <= value <= most, name)
        return value

    def array(self, name: str, *dtypes: Any, shape: tuple[int, ...] | None = None) -> Array:
        array = np.asarray(self.arrays[self._prefix + name])
        _require(array.dtype in dtypes and array.shape == (shape or (array.size,)), name)
        return array

    def weights(self, is_kept: Array) -> Array:
        weights = self.array("weights", *_WEIGHT_DTYPES, shape=is_kept.shape)
        _require(((weights > 0) & (weights < np.inf))[is_kept].all(), "weights")
        return weights


def _require(condition: Any, name: str) -> None:
    if not condition:
        raise ValueError(f"bad {name}")


def _require_numbers(scores: Array, format: ScoreFormat) -> None:
    _require(not np.isnan(format.presentable(scores)).any(), "scores")


def _snapshot(fields: _Fields) -> State:
    _require(fields.count("n_arrays") == len(fields.arrays), "n_arrays")
    scalars = {name: fields.value(name) for name in Options._fields if name != "labels"}
    if scalars["num_classes"]:
        scalars["pos_label"] = None  # 0.1.0 took a pos_label of 1 there, and ignored it
    options = read_options(Options(**scalars, labels=fields.arrays.get("labels")))
    contents: BinaryState | MatrixState | GroupedState | None = None
    if "dtype" in fields and options.grouped:
        contents = _grouped(fields, score_format(fields.value("dtype")))
    elif "dtype" in fields:
        format = score_format(fields.value("dtype"))
        contents = (
            _matrix(fields, format, options) if options.n_columns else _binary(fields, format)
        )
    negative, fault = fields.value("negative"), fields.value("fault")
    return State(options, contents, negative, fields.count("n_not_summing"), fault)


def _binary(fields: _Fields, format: ScoreFormat) -> BinaryState:
    plain = weighted = None
    if "plain" in fields:
        _require_numbers(plain := fields.array("plain", format.storage), format)
    if "scores" in fields:
        _require_numbers(scores := fields.array("scores", format.storage), format)
        roles = fields.array("roles", np.uint8, shape=scores.shape)
        _require(roles.max() <= POSITIVE, "roles")
        weighted = scores, roles, fields.weights(roles <= POSITIVE)
    n_plain_neg = fields.count("n_plain_neg", 0 if plain is None else len(plain))
    counts = _score_counts(fields, format) if "keys" in fields else None
    return BinaryState(CPU, format, fields.count("n_given"), plain, n_plain_neg, weighted, counts)


def _score_counts(fields: _Fields, format: ScoreFormat) -> ScoreCounts:
    keys = fields.array("keys", format.key_dtype)
    _require(len(keys) and (keys[1:] > keys[:-1]).all(), "keys")
    _require_numbers(format.decode(keys), format)
    if fields.arrays[_MARK] == 1:
        neg, pos, masks = _entries_of_version_1(fields, format, keys)
    else:
        neg, pos = _entry_weights(fields, "neg", "pos", keys)
        masks = fields.array("masks", keys.dtype, shape=keys.shape) if "masks" in fields else None
    if masks is not None:
        are_apart = (keys | masks)[:-1] < (keys & ~masks)[1:]
        _require(are_apart.all() and not (masks & masks + 1).any(), "masks")
    return ScoreCounts(keys, neg, pos, fields.count("n_neg"), fields.count("n_pos"), masks)


def _entries_of_version_1(
    fields: _Fields, format: ScoreFormat, keys: Array
) -> tuple[Array, Array, Array | None]:
    """It has running sums, and masks of ``shift`` bits for the entries whose keys are ``mixed``."""
    neg, pos = map(steps, _entry_weights(fields, "fp", "tp", keys))
    _require((neg >= 0).all() and (pos >= 0).all(), "tp or fp")
    mixed, shift = fields.array("mixed", keys.dtype), fields.count("shift", format.bits - 1)
    _require(np.isin(mixed, keys).all(), "mixed")
    return neg, pos, np.isin(keys, mixed) * keys.dtype.type((1 << shift) - 1) if shift else None


def _entry_weights(fields: _Fields, neg: str, pos: str, keys: Array) -> tuple[Array, Array]:
    first = fields.array(neg, np.int64, np.float64, shape=keys.shape)
    second = fields.array(pos, first.dtype, shape=keys.shape)
    _require(
        all(((side >= 0) & (side < np.inf)).all() for side in (first, second)), f"{pos} or {neg}"
    )
    return first, second


def _matrix(fields: _Fields, format: ScoreFormat, options: Options) -> MatrixState:
    n_columns, rows = options.n_columns or 0, None
    if "scores" in fields:
        shape = len(fields.arrays["scores"]), n_columns
        rows = Matrix(CPU, format, fields.array("scores", format.storage, shape=shape))
        if options.num_classes:
            rows.classes = fields.array("classes", np.int32, shape=shape[:1])
            _require(rows.classes.min() >= 0 and rows.classes.max() < n_columns, "classes")
            is_kept = np.ones(shape, bool)
        else:
            rows.roles = fields.array("roles", np.uint8, shape=shape)
            _require(rows.roles.max() <= DROPPED, "roles")
            is_kept = rows.roles != DROPPED
        _require_numbers(rows.scores[is_kept], format)
        rows.weights = fields.weights(is_kept.any(axis=1)) if "weights" in fields else None
    columns = tuple(
        _binary(_Fields(fields.arrays, f"column{index}_"), FLOAT64 if options.softmax else format)
        for index in range(n_columns if "column0_n_given" in fields else 0)
    )
    return MatrixState(CPU, format, bool(options.softmax), fields.count("n_given"), rows, columns)


def _grouped(fields: _Fields, format: ScoreFormat) -> GroupedState:
    if "scores" not in fields:
        return GroupedState(CPU, format, fields.count("n_given"))
    _require_numbers(scores := fields.array("scores", format.storage), format)
    rows = Rows(CPU, format, scores, fields.array("roles", np.uint8, shape=scores.shape))
    _require(rows.roles.max() <= POSITIVE, "roles")
    rows.weights = fields.weights(rows.roles <= POSITIVE) if "weights" in fields else None
    return GroupedState(
        CPU, format, fields.count("n_given"), rows, _group_keys(fields, scores.shape)
    )


def _group_keys(fields: _Fields, shape: tuple[int, ...]) -> GroupKeys:
    values = fields.array("groups", *FORMAT_OF_DTYPE, shape=shape)
    dtype = np.dtype(fields.value("group_dtype"))
    if dtype.kind in "biu":
        _require(np.can_cast(values.dtype, dtype), "groups")
        return GroupKeys(values, dtype)
    _require(dtype.kind in "SUmM", "group_dtype")
    if dtype.kind in "mM":
        names = fields.array("names", dtype)
    else:
        text, ends = fields.array("names", np.uint8).tobytes(), fields.array("name_ends", np.int64)
        names = from_bytes([text[a:b] for a, b in itertools.pairwise([0, *ends.tolist()])], dtype)
    codes, names = merged_names([names])
    _require(np.array_equal(codes, np.arange(len(codes))), "names")
    _require(values.dtype == np.int32 and values.min() >= 0 and values.max() < len(names), "groups")
    return GroupKeys(values, dtype, names)
