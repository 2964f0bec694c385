"""Read embeddings and their ids."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.layout import spans
from gpuauc._backends.protocol import Backend
from gpuauc._inputs.arrays import Argument, read_argument
from gpuauc._inputs.errors import located
from gpuauc._inputs.frames import check_same_order
from gpuauc._inputs.groups import read_keys
from gpuauc._inputs.numbering import number_keys
from gpuauc._inputs.shapes import mismatch, squeezed


class Labelled(NamedTuple):
    """Embeddings as they were given, and each one's identity as a number on the host."""

    vectors: Argument
    identities: Array


class Embeddings(NamedTuple):
    """The same on a backend."""

    backend: Backend
    name: str
    stored: Array
    format: ScoreFormat
    order: Array  # of the rows, by identity

    @classmethod
    def of(cls, backend: Backend, given: Labelled) -> Embeddings:
        order = backend.asarray(given.identities.argsort(kind="stable"))
        return cls(backend, given.vectors.name, *given.vectors.as_scores(backend), order)

    def blocks(self) -> list[slice]:
        n_rows, width = self.stored.shape
        return spans(n_rows, max(1, self.backend.strip_cells // 8 // width))

    def widened(self, rows: slice | Array) -> Array:
        return self.backend.widen(self.stored[rows], self.format)

    def magnitudes(self) -> Array:
        """Each row's greatest absolute value, on the host. Raises unless all are finite."""
        backend = self.backend
        parts = backend.map(lambda rows: abs(self.widened(rows)).max(axis=1), self.blocks())
        magnitudes = backend.to_host(backend.xp.concatenate(parts))
        if (is_bad := ~np.isfinite(magnitudes)).any():
            raise _not_finite_error(self.name, is_bad)
        return magnitudes


def read_labelled(
    name: str, embeddings: Any, ids_name: str, ids: Any, known: dict[Any, int]
) -> Labelled:
    """``known`` numbers the ids, and gains those that are new, so that two sets can share it."""
    vectors, labels = read_argument(name, embeddings), read_argument(ids_name, ids)
    shape, ids_shape = tuple(vectors.data.shape), tuple(labels.data.shape)
    if len(shape) != 2 or not all(shape):
        raise ValueError(
            f"{name} has shape {shape}. Pass a matrix with one embedding in each row, and its "
            f"{ids_name} after it."
        )
    if squeezed(ids_shape) != squeezed(shape[:1]):
        raise mismatch(name, shape, ids_name, ids_shape, " Pass one id for each row.")
    if vectors.index is not None and labels.index is not None:
        check_same_order(ids_name, labels.index, name, vectors.index)
    if vectors.visible is not None:
        raise _not_finite_error(name, ~vectors.visible.all(axis=1))
    return Labelled(vectors, _number_identities(labels, known))


def _number_identities(ids: Argument, known: dict[Any, int]) -> Array:
    keys, names, is_key = read_keys(ids, CPU)
    for is_present in is_key, ids.visible:
        if is_present is not None and not is_present.all():
            raise ValueError(
                f"{ids.name} is missing or not a whole number in {located(~is_present.ravel())}. "
                "Give every row an integer or a string, or leave those rows out."
            )
    numbering = number_keys(CPU, keys.reshape(-1), dense=True)
    numbering.names = names
    used = np.flatnonzero(np.bincount(numbering.numbers.astype(np.intp)))
    identities = np.zeros(numbering.count, np.int64)
    labels = numbering.keys_of(CPU, used).tolist()
    identities[used] = [known.setdefault(label, len(known)) for label in labels]
    return identities[numbering.numbers]


def _not_finite_error(name: str, is_bad: Array) -> ValueError:
    return ValueError(
        f"{name} holds NaN, infinity or a missing value in {located(is_bad)}. Fix those "
        "embeddings, or leave them and their ids out."
    )
