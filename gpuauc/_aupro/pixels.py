"""Read masks and anomaly maps as pixels, and find their area."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpuauc._aupro.regions import region_weights
from gpuauc._backends.keys import Array
from gpuauc._backends.types import POSITIVE, Rows
from gpuauc._inputs.batch import Batch, Shape, read_batch
from gpuauc._inputs.options import LabelOptions, read_rate
from gpuauc._inputs.shapes import align, mismatch
from gpuauc._metrics.roc_auc import partial_roc_auc
from gpuauc._ranking.negative_counter import NegativeCounter
from gpuauc._ranking.rare_positives import positive_rows
from gpuauc._ranking.tally import rank
from gpuauc._warnings import warn


def read_max_fpr(max_fpr: object) -> float:
    if not (rate := read_rate("max_fpr", max_fpr)):
        raise ValueError("max_fpr must be above 0. MVTec AD's is 0.3.")
    return rate


@contextlib.contextmanager
def reading_images(
    masks: Any, maps: Any, options: LabelOptions, mask: Any, device: object
) -> Iterator[tuple[Batch, Shape]]:
    """On its backend: a batch of pixels, and each image's height and width."""
    if isinstance(masks, list | tuple) and len({getattr(each, "shape", 0) for each in masks}) > 1:
        raise ValueError(  # the usual advice is to pad, which would add normal pixels
            "The images differ in size. Give them to an AuproAccumulator, one update for each."
        )
    try:
        batch = read_batch(masks, maps, options, None, mask, device, score_name="maps")
        shape = _stack_shape("masks", batch.labels.shape)
        if _stack_shape("maps", batch.scores.shape) != shape:
            hint = " Resize the maps to the masks."
            raise mismatch("masks", batch.labels.shape, "maps", batch.scores.shape, hint)
        with batch.backend:
            align(batch, "binary", check_one_hot=False)
            yield batch, shape[1:]
    except (TypeError, ValueError) as error:  # the rules for labels know the masks as y_true
        error.args = (str(error).replace("y_true", "masks"),)
        raise


def defects_among(pixels: Rows, image_shape: Shape) -> Rows:
    """The defect pixels, each weighted by one over its region's size."""
    backend, numbers = pixels.backend, positive_rows(pixels)
    weights = backend.asarray(region_weights(backend.to_host(numbers), *image_shape))
    roles = backend.xp.full(len(numbers), POSITIVE, np.uint8)
    return Rows(backend, pixels.format, pixels.scores[numbers], roles, weights)


def area(
    defects: Rows, others: Iterable[tuple[Array, Array | None]], n_others: int, max_fpr: float
) -> float:
    """``others`` are the scores of ``n_others`` pixels in all, with roles unless all are normal."""
    value = math.nan
    if len(defects.scores):
        counter = NegativeCounter(rank(defects, keys=True), n_others)
        for scores, roles in others:
            counter.add(scores, roles)
        counter.finish()
        # Before it is finished, the partial area is a share of the range.
        metric = replace(partial_roc_auc("fpr", 0, max_fpr), finish=None)
        value = metric.of_tally(counter.outline()).value
    if math.isnan(value):
        absent = "normal" if len(defects.scores) else "defect"
        warn(f"The masks have no {absent} pixel. AUPRO is undefined, so it is NaN.")
    return value


def _stack_shape(name: str, shape: Shape) -> Shape:
    """As [images, height, width]."""
    if len(shape) == 2:
        return (1, *shape)
    if len(shape) == 4 and 1 in (shape[1], shape[3]):
        return (shape[0], *(shape[2:] if shape[1] == 1 else shape[1:3]))
    if len(shape) == 3 and shape[2] != 1:  # which may be one image with its channel last
        return shape
    raise ValueError(
        f"{name} has shape {shape}, but regions need images of one channel. Pass [height, width], "
        "[images, height, width] or [images, 1, height, width]."
    )
