"""AUPRO, batch by batch."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from gpuauc._aupro.pixels import area, defects_among, read_max_fpr, reading_images
from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array, ScoreFormat, score_format
from gpuauc._backends.select import HOST, Origin, select_backend
from gpuauc._backends.types import NEGATIVE, POSITIVE, Rows, SuspectRowsError
from gpuauc._inputs.batch import Batch, Shape
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import without_moving
from gpuauc._inputs.errors import is_nan
from gpuauc._inputs.options import read_label_options
from gpuauc._ranking.tally import NoRowsError
from gpuauc._streams.widening import common_format, widened
from gpuauc._torch import untraced_methods


class _Images(NamedTuple):
    """One batch's pixels, on the host. The arrays are never written to."""

    dtype: str
    normal: Array
    defects: Array
    weights: Array


@untraced_methods
class AuproAccumulator:
    """Collect batches of images, and get what `aupro` gives for all of them at once.

    The images may differ in size from batch to batch. It keeps each pixel's score in the host's
    memory, and 8 bytes more for a defect pixel.

    Parameters
    ----------
    pos_label, ignore_index
        As for `aupro`.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        Where to compute. ``"auto"`` follows the batches that lie on a GPU.

    Examples
    --------
    >>> from gpuauc import AuproAccumulator
    >>> accumulator = AuproAccumulator()
    >>> accumulator.update([[1, 1, 1, 0]], [[0.9, 0.8, 0.7, 0.3]])
    >>> accumulator.update([[0, 1]], [[0.2, 0.1]])
    >>> accumulator.aupro()
    0.5
    """

    def __init__(
        self, *, pos_label: Any = None, ignore_index: Any = None, device: str = "auto"
    ) -> None:
        self._options, self._device = read_label_options(pos_label, ignore_index), str(device)
        select_backend(device)  # so that a wrong device fails now
        self.reset()

    def update(self, masks: Any, maps: Any, *, mask: Any = None) -> None:
        """Copy in whole images, as `aupro` takes them. A batch that raises leaves no trace."""
        device = without_moving(self._device, masks, maps)
        with reading_images(masks, maps, self._options, mask, device) as (batch, image_shape):
            if batch.scores.size:
                images = compute_checked(batch, functools.partial(_copied, batch, image_shape))
                self._add([images], batch.origin)

    def merge(self, other: AuproAccumulator) -> None:
        """Add the images of ``other``, which stays as it is."""
        if not isinstance(other, AuproAccumulator):
            raise TypeError(f"other must be an AuproAccumulator, not {type(other).__name__}.")
        self._add([*other._batches], other._origin)

    def reset(self) -> None:
        """Forget all images, and free their memory."""
        self._batches: list[_Images] = []
        self._dtypes: set[str] = set()
        self._origin = HOST

    @property
    def nbytes(self) -> int:
        """The host memory that the pixels take."""
        return sum(array.nbytes for _, *arrays in self._batches for array in arrays)

    def aupro(self, *, max_fpr: float = 0.3) -> float:
        """AUPRO of the images so far."""
        max_fpr, batches = read_max_fpr(max_fpr), [*self._batches]
        n_normal = sum(len(images.normal) for images in batches)
        if not (n_normal or any(len(images.defects) for images in batches)):
            raise NoRowsError
        backend, format = select_backend(self._device, self._origin), _widest(self._dtypes)

        def alike(scores: Array, dtype: str) -> Array:
            return backend.asarray(widened(CPU, scores, score_format(dtype), format))

        with backend:
            scores = backend.xp.concatenate([alike(each.defects, each.dtype) for each in batches])
            weights = backend.asarray(np.concatenate([images.weights for images in batches]))
            roles = backend.xp.full(len(scores), POSITIVE, np.uint8)
            normal = ((alike(images.normal, images.dtype), None) for images in batches)
            return area(Rows(backend, format, scores, roles, weights), normal, n_normal, max_fpr)

    def __getstate__(self) -> dict[str, Any]:
        """Plain values and arrays, so that a pickle outlives any change to the private classes."""
        return {
            "pos_label": self._options.pos_label,
            "ignore_index": self._options.ignore_index,
            "device": self._device,
            "batches": [tuple(images) for images in self._batches],
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._options = read_label_options(state["pos_label"], state["ignore_index"])
        self._device = state["device"]
        self.reset()
        self._add([_Images(*images) for images in state["batches"]], HOST)

    def _add(self, batches: list[_Images], origin: Origin) -> None:
        if dtypes := {images.dtype for images in batches} - self._dtypes:
            _widest(self._dtypes | dtypes)  # raises if no dtype holds them all
            self._dtypes |= dtypes
        self._batches += batches
        if self._origin is HOST:
            self._origin = origin


def _copied(batch: Batch, image_shape: Shape, pixels: Rows) -> _Images:
    if (is_nan(batch) & (pixels.roles <= POSITIVE)).any():
        raise SuspectRowsError
    defects = defects_among(pixels, image_shape)
    arrays = pixels.scores[pixels.roles == NEGATIVE], defects.scores, defects.weights
    return _Images(pixels.format.name, *map(batch.backend.to_host, arrays))


def _widest(dtypes: set[str]) -> ScoreFormat:
    return functools.reduce(common_format, map(score_format, sorted(dtypes)))
