"""Each similarity as a matrix product: the vectors to multiply, and what to make of the product."""

from __future__ import annotations

from typing import Any

import numpy as np

from gpuauc._backends.keys import FLOAT32, FLOAT64, Array
from gpuauc._inputs.errors import is_whole, located
from gpuauc._pairs.embeddings import Embeddings

_CENTRE_SAMPLE = 63  # rows
_LARGEST_CODE = 1 << 16  # so that sums of products stay exact in float64


class Dot:
    """Holds the vectors in the order of their identities. Use it inside ``with backend:``."""

    is_distance = False  # if so, the scores are negated distances
    _is_wide = False  # if so, the products are float64 whatever the scores are

    def __init__(self, probes: Embeddings, gallery: Embeddings | None) -> None:
        sides = [probes] if gallery is None else [probes, gallery]
        self.backend = probes.backend
        is_narrow = all(side.format.bits == 16 or side.format is FLOAT32 for side in sides)
        self.format = FLOAT32 if is_narrow else FLOAT64  # of the scores
        self._check(sides, [side.magnitudes() for side in sides])
        vectors = [self._vectors(side) for side in sides]
        self.probes, self.gallery = vectors[0], vectors[-1]

    def scores(self, products: Array, rows: slice, columns: slice) -> Array:
        """From the products of some probes and some of the gallery, which it may overwrite."""
        return products

    def _check(self, sides: list[Embeddings], magnitudes: list[Array]) -> None:
        self._check_range(sides, float(magnitudes[0].max()), float(magnitudes[-1].max()))

    def _check_range(self, sides: list[Embeddings], first: float, second: float) -> None:
        """Sums of products of such values must neither overflow nor vanish."""
        limits, width = np.finfo(self.format.storage), sides[0].stored.shape[1]
        least, most = float(limits.smallest_normal / limits.eps), float(limits.max) / (16 * width)
        if first and second and not least <= first * second <= most:
            raise ValueError(
                f"The embeddings' greatest values are {first:.3g} and {second:.3g}, so their "
                f"products leave the range of {self.format}. Scale all of them to about 1."
            )

    def _transformed(self, wide: Array) -> Array:
        return wide

    def _vectors(self, side: Embeddings) -> Array:
        dtype = np.float64 if self._is_wide else self.format.storage
        vectors = self.backend.xp.empty(side.stored.shape, dtype)

        def fill(rows: slice) -> None:
            vectors[rows] = self._transformed(side.widened(side.order[rows]))

        self.backend.map(fill, side.blocks())
        return vectors

    def _find_squares(self, probes: Embeddings, gallery: Embeddings | None) -> None:
        """Each vector's squared length."""
        concatenate = self.backend.xp.concatenate
        self._probe_squares, self._gallery_squares = (
            concatenate([(vectors[rows] ** 2).sum(axis=1) for rows in side.blocks()])
            for vectors, side in [(self.probes, probes), (self.gallery, gallery or probes)]
        )


class Cosine(Dot):
    """The product of unit vectors."""

    def scores(self, products: Array, rows: slice, columns: slice) -> Array:
        # Equal vectors miss 1 by rounding alone, which grows as the root of the number of terms.
        rounding = (self.probes.shape[1] ** 0.5 + 2) * float(np.finfo(products.dtype).eps)
        self.backend.xp.copyto(products, 1.0, where=products >= 1 - rounding)
        return products.clip(-1.0, 1.0, out=products)

    def _check(self, sides: list[Embeddings], magnitudes: list[Array]) -> None:
        for side, greatest in zip(sides, magnitudes, strict=True):
            if not greatest.all():
                raise ValueError(
                    f"{side.name} is all zeros in {located(greatest == 0)}, and a zero vector has "
                    "no cosine. Leave those rows and their ids out, or choose another similarity."
                )

    def _transformed(self, wide: Array) -> Array:
        wide /= abs(wide).max(axis=1, keepdims=True)  # or the squares could overflow
        wide /= self.backend.xp.sqrt((wide * wide).sum(axis=1, keepdims=True))
        return wide


class CosineOfCodes(Cosine):
    """For whole numbers, whose cosines often tie. Unit vectors would round those ties apart.

    Their products and squared lengths are exact in float64, so one division gives equal cosines
    the same square.
    """

    _is_wide = True

    def __init__(self, probes: Embeddings, gallery: Embeddings | None) -> None:
        super().__init__(probes, gallery)
        self._find_squares(probes, gallery)

    @staticmethod
    def suits(side: Embeddings) -> bool:
        """Ordinary floats fail in the first block."""
        for rows in side.blocks():
            codes = _as_codes(side.backend.xp, side.widened(rows))
            if not (is_whole(codes) & (abs(codes) <= _LARGEST_CODE)).all():
                return False
        return True

    def scores(self, products: Array, rows: slice, columns: slice) -> Array:
        xp, squares = self.backend.xp, products * products
        squares /= self._probe_squares[rows, np.newaxis] * self._gallery_squares[columns]
        return xp.copysign(xp.sqrt(squares), products).astype(self.format.storage)

    def _transformed(self, wide: Array) -> Array:
        return _as_codes(self.backend.xp, wide)


def _as_codes(xp: Any, wide: Array) -> Array:
    """A row whose values have one size beside zero, as a normalised binary code has, as signs."""
    sizes = abs(wide)
    has_one_size = ((sizes == sizes.max(axis=1, keepdims=True)) | (sizes == 0)).all(axis=1)
    return xp.where(has_one_size[:, np.newaxis], xp.sign(wide), wide)


class Euclidean(Dot):
    """A squared distance is ``|a|^2 + |b|^2 - 2ab``, which cancels where a and b are close.

    So the products are float64, and the origin moves into the data.
    """

    is_distance = _is_wide = True

    def __init__(self, probes: Embeddings, gallery: Embeddings | None) -> None:
        backend, step = probes.backend, len(probes.stored) // _CENTRE_SAMPLE + 1
        sample = backend.to_host(probes.widened(slice(None, None, step)))
        # A median that is one of the values, so that whole numbers stay whole and keep their ties.
        self._centre = backend.asarray(np.sort(sample, axis=0)[len(sample) // 2])
        super().__init__(probes, gallery)
        self._find_squares(probes, gallery)

    def scores(self, products: Array, rows: slice, columns: slice) -> Array:
        squares = self._probe_squares[rows, np.newaxis] + self._gallery_squares[columns]
        products *= -2
        products += squares
        # What is left of equal vectors is rounding. They are at a distance of exactly zero.
        squares *= (self.probes.shape[1] + 2) * 2.0**-52
        self.backend.xp.copyto(products, 0.0, where=products <= squares)
        distances = self.backend.xp.sqrt(products, out=products).astype(self.format.storage)
        distances *= -1
        return distances

    def _check(self, sides: list[Embeddings], magnitudes: list[Array]) -> None:
        greatest = max(float(each.max()) for each in magnitudes)
        self._check_range(sides, greatest, greatest)

    def _transformed(self, wide: Array) -> Array:
        return wide - self._centre


SIMILARITIES: dict[str, type[Dot]] = {"cosine": Cosine, "dot": Dot, "euclidean": Euclidean}


def similarity_of(name: str, probes: Embeddings, gallery: Embeddings | None) -> Dot:
    sides = [probes] if gallery is None else [probes, gallery]
    are_codes = name == "cosine" and all(map(CosineOfCodes.suits, sides))
    return (CosineOfCodes if are_codes else SIMILARITIES[name])(probes, gallery)
