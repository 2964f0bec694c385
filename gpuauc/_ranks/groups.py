"""A metric for each group over many ranks: all of a group's rows go to one rank, by its key."""

from __future__ import annotations

import itertools
import zlib

import numpy as np

from gpuauc._backends.keys import Array
from gpuauc._backends.protocol import Backend
from gpuauc._backends.select import HOST, Origin
from gpuauc._grouped import GroupedScores
from gpuauc._inputs.libraries import export
from gpuauc._metrics.metric import Metric
from gpuauc._ranks.collectives import Ranks
from gpuauc._streams.group_keys import GroupKeys, as_bytes, merged_names
from gpuauc._streams.grouped_state import GroupedState, joined_groups

_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # times 2**64; it spreads keys of any stride evenly


def scores_over_ranks(
    ranks: Ranks, ours: GroupedState, metric: Metric, origin: Origin
) -> GroupedScores:
    """For states of one format and key dtype, of which at least one has rows."""
    share = joined_groups(ranks.exchange_objects(ours.backend, _shares(ours, ranks.size)))
    scores = share.scores(metric, HOST) if share.rows else None
    parts = [part for part in ranks.gather_results(scores) if part]
    places, groups = merged_names([part.groups for part in parts])
    order = places.argsort()
    values, n_pos, n_neg, weights = (
        export(np.concatenate([getattr(part, name) for part in parts])[order], origin)
        for name in ("values", "n_pos", "n_neg", "weights")
    )
    groups = export(groups, origin) if groups.dtype.kind in "iu" else groups
    whole = GroupedScores(groups, values, n_pos, n_neg)
    whole.weights = weights
    return whole


def _shares(state: GroupedState, n_ranks: int) -> list[GroupedState]:
    if not state.keys:
        return [state] * n_ranks
    xp, owners = state.backend.xp, _owners(state.backend, state.keys, n_ranks)
    order = xp.argsort(owners, kind="stable")
    cuts = xp.searchsorted(owners[order], xp.arange(n_ranks + 1, dtype=owners.dtype)).tolist()
    return [state.taken(order[start:stop]) for start, stop in itertools.pairwise(cuts)]


def _owners(backend: Backend, keys: GroupKeys, n_ranks: int) -> Array:
    """Each row's rank. Python's own ``hash`` of a string differs from process to process."""
    if keys.names is None:
        return _spread(keys.values, n_ranks)
    if keys.dtype.kind in "mM":
        numbers = keys.names.view(np.int64)
    else:
        numbers = np.array(list(map(zlib.crc32, as_bytes(keys.names))))
    return backend.asarray(_spread(numbers, n_ranks)).take(keys.values)


def _spread(numbers: Array, n_ranks: int) -> Array:
    """As a narrow type, for a radix sort."""
    hashes, half = numbers.astype(np.uint64), np.uint64(32)
    hashes *= _GOLDEN_RATIO
    hashes >>= half
    hashes *= np.uint64(n_ranks)
    hashes >>= half
    return hashes.astype(np.min_scalar_type(n_ranks))
