"""``aupro``."""

from __future__ import annotations

import functools
from typing import Any

from gpuauc._aupro.pixels import area, defects_among, read_max_fpr, reading_images
from gpuauc._backends.types import Rows
from gpuauc._inputs.batch import Shape
from gpuauc._inputs.checks import compute_checked
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import read_label_options
from gpuauc._ranking.tally import rank_some


@entry_point
def aupro(
    masks: Any,
    maps: Any,
    *,
    max_fpr: float = 0.3,
    pos_label: Any = None,
    mask: Any = None,
    ignore_index: Any = None,
    device: str = "auto",
) -> float:
    """The exact area under the per-region overlap curve, divided by ``max_fpr``.

    The overlap is the share of a region's pixels that reach a threshold, averaged over all the
    8-connected regions. So a small defect counts as much as a large one. It needs SciPy.

    Parameters
    ----------
    masks, maps : arrays of shape (images, height, width)
        Which pixels are defects, and each pixel's anomaly score. Either may have a channel axis of
        length 1, and one image needs no first axis.
    max_fpr : float in (0, 1]
        The area ends at this share of the normal pixels.
    pos_label : optional
        What marks a defect, such as 255, unless the masks are in {0, 1}.
    mask, ignore_index, device
        As for `roc_auc_score`. A dropped pixel is in no region.

    Returns
    -------
    float
        NaN, with an ``UndefinedMetricWarning``, unless there are defect and normal pixels.

    Examples
    --------
    >>> from gpuauc import aupro
    >>> masks = [[1, 1, 1, 0, 0, 1]]
    >>> aupro(masks, [[0.9, 0.8, 0.7, 0.3, 0.2, 0.1]])  # one region is found, and one is missed
    0.5
    """
    max_fpr, options = read_max_fpr(max_fpr), read_label_options(pos_label, ignore_index)
    with reading_images(masks, maps, options, mask, device) as (batch, image_shape):
        return compute_checked(batch, functools.partial(_area, image_shape, max_fpr))


def _area(image_shape: Shape, max_fpr: float, pixels: Rows) -> float:
    defects = defects_among(pixels, image_shape)
    if not len(defects.scores):
        rank_some(pixels)  # there is nothing to compute, but bad input is still an error
    return area(defects, [(pixels.scores, pixels.roles)], len(pixels.scores), max_fpr)
