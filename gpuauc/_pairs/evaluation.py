"""``evaluate_pairs``."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from gpuauc._backends import tuning
from gpuauc._backends.cpu import CPU
from gpuauc._backends.keys import Array, ScoreFormat
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import Origin, select_backend
from gpuauc._evaluation.evaluation import Evaluation
from gpuauc._evaluation.pair_outline import PairOutline
from gpuauc._inputs.arrays import read_argument
from gpuauc._inputs.batch import origin_of_rows
from gpuauc._inputs.entry_point import entry_point
from gpuauc._inputs.options import check_choice, read_flag
from gpuauc._pairs.counting import Team, TileCounter
from gpuauc._pairs.embeddings import Embeddings, Labelled, read_labelled
from gpuauc._pairs.similarity import SIMILARITIES, similarity_of
from gpuauc._pairs.tiles import Layout
from gpuauc._progress import progress_bar

Similarity: TypeAlias = Literal["cosine", "dot", "euclidean"]


@entry_point
def evaluate_pairs(
    embeddings: Any,
    ids: Any,
    *,
    gallery: Any = None,
    gallery_ids: Any = None,
    similarity: Similarity = "cosine",
    thresholds: Any = None,
    device: str = "auto",
    progress: bool = False,
) -> Evaluation:
    """Evaluate all pairs of embeddings exactly. A pair is positive if its ids are equal.

    No matrix of scores is made: memory grows with the embeddings and the positive pairs.

    Parameters
    ----------
    embeddings : array of shape (n, width)
        Alone, each unordered pair of its rows counts once.
    ids : array of shape (n,)
        Each row's identity, an integer or a string.
    gallery, gallery_ids : arrays of shape (m, width) and (m,), optional
        Pair each row of ``embeddings`` with each of these instead.
    similarity : {"cosine", "dot", "euclidean"}
        Thresholds are in its units. A Euclidean one accepts the pairs at that distance or less.
    thresholds : number or array, optional
        Scores at which `Evaluation.at_threshold` must be able to answer.
    device : {"auto", "cpu", "cuda", "cuda:N"}
        ``"auto"`` computes GPU data where it lies, and moves a large job to a usable GPU.
    progress : bool
        Draw a progress bar, with tqdm.

    Returns
    -------
    Evaluation
        Its rows are the pairs. It has only counted most negatives, so it refuses calibration,
        diagnosis and some thresholds. Pairs are not independent, so it refuses intervals too.

    Examples
    --------
    >>> from gpuauc import evaluate_pairs
    >>> points, names = [[0, 0], [0, 1], [0, 3], [0, 7]], ["a", "a", "b", "b"]
    >>> evaluation = evaluate_pairs(points, names, similarity="euclidean")
    >>> evaluation.n_pos, evaluation.n_neg, evaluation.roc_auc()
    (2, 4, 0.75)
    >>> point = evaluation.at_tpr(1)
    >>> point.threshold, point.fpr
    (4.0, 0.5)
    """
    job = read_job(embeddings, ids, gallery, gallery_ids, similarity, thresholds, device, progress)
    return job.run(Team())


@dataclass(frozen=True)
class Job:
    """A call's arguments, checked in all but the embeddings' values."""

    backend: Backend
    origin: Origin
    probes: Labelled
    gallery: Labelled | None
    layout: Layout
    similarity: str
    thresholds: Array
    progress: bool

    def run(self, team: Team) -> Evaluation:
        backend, layout, is_shown = self.backend, self.layout, self.progress and not team.rank
        n_pairs = layout.n_pos + layout.n_neg
        with progress_bar("Pairs", n_pairs, "pairs", is_shown=is_shown) as report, backend:
            similarity = similarity_of(
                self.similarity,
                Embeddings.of(backend, self.probes),
                self.gallery and Embeddings.of(backend, self.gallery),
            )
            tiles = TileCounter(similarity, layout, team)
            positives = tiles.rank_positives()
            report(layout.n_pos)
            scores = -self.thresholds if similarity.is_distance else self.thresholds
            counter = tiles.count_negatives(positives, _cuts(scores, similarity.format), report)
            outline = counter.outline()
            entries = PairOutline(outline, counter.first_keys(outline))
        evaluation = Evaluation(
            entries,
            n_pos=layout.n_pos,
            n_neg=layout.n_neg,
            is_distance=similarity.is_distance,
            origin=self.origin,
        )
        # A copy is on the CPU, so that host input leaves nothing on a GPU that it only borrowed.
        return evaluation if self.origin.gpu is not None else copy.copy(evaluation)


def read_job(
    embeddings: Any,
    ids: Any,
    gallery: Any,
    gallery_ids: Any,
    similarity: str,
    thresholds: Any,
    device: object,
    progress: bool,
) -> Job:
    check_choice("similarity", similarity, tuple(SIMILARITIES))
    if (gallery is None) != (gallery_ids is None):
        raise ValueError("gallery and gallery_ids go together. Pass both, or neither.")
    known: dict[Any, int] = {}
    probes, others = read_labelled("embeddings", embeddings, "ids", ids, known), None
    if gallery is not None:
        others = read_labelled("gallery", gallery, "gallery_ids", gallery_ids, known)
        _check_widths(probes, others)
    layout = Layout(probes.identities, others and others.identities)
    _check_both_classes(layout, has_gallery=others is not None)

    origin = origin_of_rows(gallery, embeddings)
    # The scores never exist all at once, so past this number a GPU needs no more room for them.
    cells = min(layout.n_pos + layout.n_neg, tuning.GPU_START_CELLS)
    options = similarity, _read_thresholds(thresholds), read_flag("progress", progress)
    return Job(select_backend(device, origin, cells), origin, probes, others, layout, *options)


def _check_widths(probes: Labelled, gallery: Labelled) -> None:
    ours, theirs = (side.vectors.data.shape[1] for side in (probes, gallery))
    if ours != theirs:
        raise ValueError(
            f"embeddings has {ours} columns but gallery has {theirs}. Embed both with one model."
        )


def _check_both_classes(layout: Layout, *, has_gallery: bool) -> None:
    if not layout.n_pos and has_gallery:
        raise ValueError(
            "ids and gallery_ids have no id in common, so no pair is positive. Name the "
            "identities alike in both, and with one type: 7 is not '7'."
        )
    if not layout.n_pos:
        raise ValueError(
            "No two ids are equal, so no pair is positive. Pass each row's identity, which "
            "several rows share."
        )
    if not layout.n_neg:
        raise ValueError("All ids are equal, so no pair is negative. Pass at least two identities.")


def _read_thresholds(thresholds: Any) -> Array:
    if thresholds is None:
        return np.empty(0)
    values = read_argument("thresholds", thresholds).as_numbers(CPU).astype(np.float64).reshape(-1)
    if np.isnan(values).any():
        raise ValueError("thresholds holds NaN. Pass numbers in the similarity's own units.")
    return values


def _cuts(thresholds: Array, format: ScoreFormat) -> Array:
    """The keys at which to count, so that each threshold is exact whether it is rounded or not.

    Infinity is always one: it is the threshold of the point that accepts nothing.
    """
    with np.errstate(over="ignore", under="ignore"):
        keys = CPU.keys(np.append(thresholds, math.inf).astype(format.storage), format)
    return np.concatenate([keys, keys - 1])
