"""Each similarity as a matrix product: the vectors to multiply, and what to make of the product."""

from __future__ import annotations

import numpy as np

from gpuauc._backends.keys import FLOAT32, FLOAT64, Array
from gpuauc._inputs.errors import located
from gpuauc._pairs.embeddings import Embeddings

_CENTRE_SAMPLE = 63  # rows


class Dot:
    """Holds the vectors in the order of their identities. Use it inside ``with backend:``."""

    is_distance = False  # if so, the scores are negated distances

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

    @property
    def _product_dtype(self) -> np.dtype[np.floating]:
        return self.format.storage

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
        vectors = self.backend.xp.empty(side.stored.shape, self._product_dtype)

        def fill(rows: slice) -> None:
            vectors[rows] = self._transformed(side.widened(side.order[rows]))

        self.backend.map(fill, side.blocks())
        return vectors


class Cosine(Dot):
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


class Euclidean(Dot):
    """A squared distance is ``|a|^2 + |b|^2 - 2ab``, which cancels where a and b are close.

    So the products are float64, and the origin moves into the data.
    """

    is_distance = True

    def __init__(self, probes: Embeddings, gallery: Embeddings | None) -> None:
        backend, step = probes.backend, len(probes.stored) // _CENTRE_SAMPLE + 1
        sample = backend.to_host(probes.widened(slice(None, None, step)))
        # A median that is one of the values, so that whole numbers stay whole and keep their ties.
        self._centre = backend.asarray(np.sort(sample, axis=0)[len(sample) // 2])
        super().__init__(probes, gallery)
        self._probe_squares = self._squares(self.probes, probes.blocks())
        self._gallery_squares = self._squares(self.gallery, (gallery or probes).blocks())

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

    @property
    def _product_dtype(self) -> np.dtype[np.floating]:
        return FLOAT64.storage

    def _check(self, sides: list[Embeddings], magnitudes: list[Array]) -> None:
        greatest = max(float(each.max()) for each in magnitudes)
        self._check_range(sides, greatest, greatest)

    def _transformed(self, wide: Array) -> Array:
        return wide - self._centre

    def _squares(self, vectors: Array, blocks: list[slice]) -> Array:
        return self.backend.xp.concatenate([(vectors[rows] ** 2).sum(axis=1) for rows in blocks])


SIMILARITIES: dict[str, type[Dot]] = {"cosine": Cosine, "dot": Dot, "euclidean": Euclidean}
