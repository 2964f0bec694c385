"""The connected regions of defect masks."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array
from gpuauc._backends.layout import spans


def region_weights(pixels: Array, height: int, width: int) -> Array:
    """For each defect pixel, one over the size of its 8-connected region. On the host.

    ``pixels`` are their ascending positions in a stack of images of that height and width.
    """
    try:
        from scipy.ndimage import label
    except ImportError as error:
        raise ImportError("AUPRO needs SciPy. Run: pip install 'gpuauc[aupro]'") from error

    def weights_of(part: Array) -> Array:
        rows, columns = np.divmod(part, width)
        rows += rows // height  # a blank row between images
        # Labelling takes time for every pixel, so each stretch of blank rows shrinks to one.
        rows = np.minimum(np.diff(rows, prepend=rows[0]), 2).cumsum()
        canvas = np.zeros((rows[-1] + 1, width), bool)
        canvas[rows, columns] = True
        regions = label(canvas, np.ones((3, 3)))[0][rows, columns]
        return 1 / np.bincount(regions)[regions]

    if not len(pixels):
        return np.empty(0)
    area = height * width
    groups = spans(int(pixels[-1]) + 1, max(1, CPU.strip_cells // area) * area)  # of whole images
    parts = np.split(pixels, pixels.searchsorted([group.start for group in groups]))
    return np.concatenate(CPU.map(weights_of, [part for part in parts if len(part)]))
