"""Ranks that share the tiles give what one process gives."""

from unittest import mock

import numpy as np
import pytest

from gpuauc._backends import tuning
from gpuauc._pairs.counting import TileCounter
from tests.pairs.test_pairs import identities

distributed = pytest.importorskip("gpuauc.distributed")


def shared(group, rank, arguments, buffer_cells):
    """The result, and the number of tiles that this rank computed."""
    sizes = {"CPU_BUFFER_CELLS": buffer_cells, "GPU_BUFFER_CELLS": buffer_cells}
    spy = mock.patch.object(
        TileCounter, "_write_keys", autospec=True, side_effect=TileCounter._write_keys
    )
    with mock.patch.multiple(tuning, **sizes), spy as tiles:
        return distributed.evaluate_pairs(**arguments, group=group), tiles.call_count


@pytest.mark.parametrize("buffer_cells", [256, 1 << 20], ids=["many tiles", "few tiles"])
@pytest.mark.parametrize("has_gallery", [False, True])
def test_every_rank_gets_the_whole_result(has_gallery, buffer_cells, on_ranks, device):
    arguments = dict(zip(["embeddings", "ids"], identities(0), strict=True))
    if has_gallery:
        arguments["gallery"], arguments["gallery_ids"] = identities(1, 9)
    arguments |= {"similarity": "euclidean", "thresholds": [12.1], "device": device}
    alone, n_tiles = shared(None, 0, arguments, buffer_cells)
    results, counts = zip(*on_ranks(shared, arguments, buffer_cells), strict=True)
    for result in results:
        np.testing.assert_equal(result.__getstate__(), alone.__getstate__())
    assert sum(counts) == n_tiles
    assert max(counts) <= n_tiles / len(counts) + 2


def one_rank_differs(group, rank, changes):
    embeddings, ids = identities(0)
    arguments = {"embeddings": embeddings, "ids": ids} | (changes if rank == 1 else {})
    return distributed.evaluate_pairs(**arguments, group=group)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"embeddings": identities(1)[0]}, "Ranks 0 and 1 were given different embeddings"),
        ({"ids": identities(1)[1]}, "Ranks 0 and 1 were given different embeddings or ids"),
        ({"similarity": "dot"}, "Ranks 0 and 1 differ in similarity"),
        ({"similarity": "l1"}, "On rank 1: similarity must be"),
    ],
)
def test_all_ranks_raise_if_one_differs(changes, message, on_three_ranks):
    for error in on_three_ranks(one_rank_differs, changes):
        assert isinstance(error, ValueError)
        assert message in str(error)
