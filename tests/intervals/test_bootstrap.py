"""The draws are multinomial, and each resample's metric is that of the rows drawn."""

import sys
import tracemalloc

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

import gpuauc
from gpuauc._backends.select import select_backend
from tests import oracle
from tests.arrays import assert_close, real_scores
from tests.intervals.rows import scored_rows
from tests.outcomes import refuses
from tests.strategies import binary_samples, generators

METRICS = {
    "roc_auc": ({}, oracle.roc_auc),
    "partial": ({"max_fpr": 0.3}, lambda *rows: oracle.partial_roc_auc(*rows, max_fpr=0.3)),
    "average_precision": ({"metric": "average_precision"}, oracle.average_precision),
    "tpr_at_fpr": (
        {"metric": "tpr_at_fpr", "max_fpr": 0.3},
        lambda y, s, w: gpuauc.evaluate(y, s, sample_weight=w).at_fpr(0.3).tpr,
    ),
    "eer": ({"metric": "eer"}, lambda y, s, w: gpuauc.evaluate(y, s, sample_weight=w).eer()[0]),
}


def redraw(device, bounds, count):
    backend = select_backend(device)
    with backend:
        draw = backend.resampler(backend.asarray(np.array(bounds, np.int64)))
        return backend.to_host(draw(count, np.random.default_rng(0)))


@pytest.mark.parametrize(
    "bounds",
    [
        [1],
        [0, 0, 1, 2, 2, 3],
        range(71),
        range(0, 97, 3),
        [0, 5, 5, 70, 200],
        [10**9, 10**10, 10**10],
    ],
    ids=str,
)
def test_counts_are_multinomial(device, any_block_size, bounds):
    bounds, count = np.array(bounds), 400
    running = redraw(device, bounds, count)
    assert (running[:, -1] == bounds[-1]).all()
    for sums, means in (running, bounds), (np.diff(running, prepend=0), np.diff(bounds, prepend=0)):
        variances = means * (1 - means / bounds[-1])
        assert (abs(sums.mean(axis=0) - means) <= 4.5 * np.sqrt(variances / count)).all()
        np.testing.assert_allclose(sums.var(axis=0), variances, rtol=0.4)


def test_full_tiles_are_drawn_evenly_and_independently(device):
    copies = np.diff(redraw(device, range(140_001), 4))
    assert (copies.sum(axis=1) == 140_000).all()
    poisson = np.exp(-1) / np.array([1, 1, 2, 6, 24])
    assert_close(np.bincount(copies.ravel())[:5] / copies.size, poisson, 0.002)
    tiles = copies[:, : 4 << 15].reshape(16, -1)
    assert abs(np.corrcoef(tiles) - np.eye(16)).max() < 0.03


def fix_draws(monkeypatch, device, draw):
    """Make two resamples of ``rows`` rows have the copies ``draw(rows)``, and return them all."""
    backend, made = select_backend(device), []

    def resampler(_, bounds):
        bounds = backend.to_host(bounds)
        made.append(draw(bounds[-1]))
        running = iter(np.pad(made[-1], [(0, 0), (1, 0)]).cumsum(axis=1)[:, bounds])
        return lambda count, _: backend.asarray(np.array([next(running) for _ in range(count)]))

    monkeypatch.setattr(type(backend), "resampler", resampler)
    return made


@pytest.mark.filterwarnings("ignore::gpuauc.UndefinedMetricWarning")
@pytest.mark.parametrize("metric", METRICS)
@given(
    sample=binary_samples(weightings=(None, None, "float32", "counts")),
    rng=generators,
    design=st.sampled_from(["alone", "alone", "paired", "clustered"]),
)
def test_a_resample_scores_as_its_rows_do(device, metric, sample, rng, design):
    labels, scores, weights = sample
    labels, rival = labels.astype(bool), rng.normal(labels).round()
    factors = np.ones(len(labels)) if weights is None else weights.astype(np.float64)
    sides = [np.flatnonzero(side & (factors > 0)) for side in (labels, ~labels)]
    assume(min(map(len, sides)) > 2)
    options, score = METRICS[metric]
    options = options | {"method": "bootstrap", "n_resamples": 2, "sample_weight": weights}
    clusters = np.zeros(len(labels), int)
    for side in sides:
        clusters[side] = np.arange(len(side)) % 3

    with pytest.MonkeyPatch.context() as patch:
        draws = fix_draws(patch, device, lambda n: rng.multinomial(n, np.ones(n) / n, 2))
        if design == "paired":
            result = gpuauc.compare(labels, scores, rival, device=device, **options)
        else:
            options["clusters"] = clusters if design == "clustered" else None
            result = gpuauc.confidence_interval(labels, scores, device=device, **options)

    copies = draws[0][:, clusters] if design == "clustered" else np.zeros((2, len(labels)))
    for side, drawn in zip(sides, draws * (design != "clustered"), strict=False):
        in_rank_order = design == "alone" and weights is None
        copies[:, side[np.argsort(-scores[side])] if in_rank_order else side] = drawn
    values = np.array([score(labels, scores, factors * row) for row in copies], float)
    if design == "paired":
        values -= [float(score(labels, rival, factors * row)) for row in copies]
    assert_close([result.low, result.high], np.quantile(values, [0.025, 0.975]))
    assert_close(result.standard_error, values.std(ddof=1))


@pytest.mark.parametrize("design", ["plain", "weighted", "clustered"])
def test_the_bootstrap_agrees_with_delong(device, design):
    labels, a, b = scored_rows(600)
    options = {
        "plain": {},
        "weighted": {"sample_weight": 1e-200 * (0.2 + np.arange(600) % 3)},
        "clustered": {"clusters": np.argsort(np.argsort(a + 3 * b)) // 6},
    }[design] | {"device": device, "n_resamples": 800, "rng": 0}
    for function, scores in (gpuauc.confidence_interval, [a]), (gpuauc.compare, [a, b]):
        delong, drawn = (
            function(labels, *scores, method=method, **options)
            for method in ("delong", "bootstrap")
        )
        assert drawn[0] == delong[0]
        assert drawn.standard_error == pytest.approx(delong.standard_error, rel=0.1)
        assert_close([drawn.low, drawn.high], [delong.low, delong.high], delong.standard_error / 2)


def test_resampling_documents_widens_the_interval():
    data = real_scores("llm_tokens")
    options = {"ignore_index": -100, "method": "bootstrap", "rng": 0, "device": "cpu"}
    tokens, documents = (
        gpuauc.confidence_interval(data["correct_fp32"], data["conf_fp32"], clusters=c, **options)
        for c in (None, np.arange(320)[:, None])
    )
    assert 1.15 < documents.standard_error / tokens.standard_error < 1.33


def test_resamples_without_a_class_are_left_out(device):
    labels, scores, _ = scored_rows(40)
    clusters = np.where(labels, np.arange(40) % 2, np.arange(40))
    for options, _ in METRICS.values():
        interval = gpuauc.confidence_interval(
            labels,
            scores,
            clusters=clusters,
            method="bootstrap",
            n_resamples=100,
            rng=0,
            device=device,
            **options,
        )
        assert 0 < interval.low < interval.estimate < interval.high <= 1


def test_a_seed_fixes_the_result(device, tiny_blocks, monkeypatch):
    labels, scores, _ = scored_rows(100)
    options = {"method": "bootstrap", "n_resamples": 12}
    first = gpuauc.confidence_interval(labels, scores, rng=1, device=device, **options)
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    ask = gpuauc.evaluate(labels[::-1], scores[::-1], device=device).confidence_interval
    assert ask(rng=np.random.default_rng(1), **options) == first
    assert ask(rng=2, **options) != first
    assert ask(**options) != ask(**options)


@pytest.mark.parametrize("clusters", [None, np.arange(5000) // 5], ids=["rows", "clusters"])
def test_memory_does_not_grow_with_resamples(clusters, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    labels, scores, _ = scored_rows(5000)
    peaks = []
    for n_resamples in 400, 4000:
        tracemalloc.start()
        gpuauc.confidence_interval(
            labels, scores, method="bootstrap", clusters=clusters, n_resamples=n_resamples
        )
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.1 * peaks[0]


def test_progress(capsys, monkeypatch):
    pytest.importorskip("tqdm")
    rows, options = scored_rows(100)[:2], {"method": "bootstrap", "n_resamples": 70, "rng": 0}
    quiet = gpuauc.confidence_interval(*rows, **options)
    assert not capsys.readouterr().err
    assert gpuauc.confidence_interval(*rows, progress=True, **options) == quiet
    assert "70/70" in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "tqdm", None)
    with refuses("tqdm", "gpuauc[progress]", kind=ImportError):
        gpuauc.confidence_interval(*rows, progress=True, **options)
