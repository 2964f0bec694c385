"""Peers for all pairs of embeddings, and for AUPRO."""

from unittest import mock

import numpy as np
import torch

from bench import reference
from bench.peers.adapting import as_is
from bench.problems import Problem


def with_full_matrix(peer):
    """The cosine matrix, its upper triangle, and a peer's ROC AUC. The labels are not timed."""

    def prepare(task, problem):
        ids, embeddings = problem.labels.numpy(), problem.scores.numpy()
        labels = torch.from_numpy(reference.upper_triangle(ids[:, None] == ids))

        def call():
            scores = torch.from_numpy(reference.upper_triangle(reference.cosines(embeddings)))
            area, read = peer("roc_auc", Problem(problem.machine, labels, scores))
            return read(area())

        return call, as_is

    return prepare


def with_pyaupro(task, problem):
    import pyaupro

    def call():
        metric = pyaupro.PerRegionOverlap(validate_args=False)
        metric.update(problem.scores, problem.labels)
        return pyaupro.auc_compute(*metric.compute(), limit=0.3, check=False)

    return call, float


def with_adeval(task, problem):
    """It counts in 1,000 bins, and must be told the scores' range."""
    import adeval

    masks, maps = problem.labels.byte().numpy(), problem.scores.numpy()

    def call():
        accumulator = adeval.EvalAccumulator(0, 1)
        accumulator.add_anomap_batch(maps, masks)
        with mock.patch.object(np, "trapz", np.trapezoid, create=True):  # gone from NumPy 2.4
            return accumulator.summary()["p_aupro"]

    return call, as_is
