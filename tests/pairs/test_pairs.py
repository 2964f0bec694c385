"""``evaluate_pairs`` against ``evaluate`` of every pair's score."""

import pickle
import pickletools
import tracemalloc

import numpy as np
import pytest

import gpuauc
from gpuauc import evaluate_pairs
from tests.arrays import assert_close, bfloat16, to_numpy


def identities(seed, n=40, n_ids=8, width=5):
    """Small whole numbers, whose products are exact in any order and often tie."""
    rng = np.random.default_rng(seed)
    ids = rng.integers(0, n_ids, n)
    centres = np.random.default_rng(0).integers(-6, 7, (n_ids, width))
    return (centres[ids] + rng.integers(-4, 5, (n, width))).astype(np.float32), ids


def every_pair(similarity, embeddings, ids, gallery=None, gallery_ids=None):
    """Labels and float64 scores. A distance is negated."""
    a, b = embeddings.astype(float), (embeddings if gallery is None else gallery).astype(float)
    scores = {
        "dot": lambda: a @ b.T,
        "cosine": lambda: a @ b.T / np.outer(np.linalg.norm(a, axis=1), np.linalg.norm(b, axis=1)),
        "euclidean": lambda: -np.sqrt(((a[:, None] - b) ** 2).sum(axis=2)),
    }[similarity]()
    labels = np.equal.outer(ids, ids if gallery is None else gallery_ids)
    chosen = np.triu_indices(len(a), 1) if gallery is None else ...
    return labels[chosen].ravel(), scores[chosen].ravel()


def points(evaluation):
    for rate in 0, 0.01, 0.3, 1:
        yield from (evaluation.at_fpr(rate), evaluation.at_tpr(rate), evaluation.at_precision(rate))
    yield from (evaluation.best_threshold(), evaluation.best_threshold("f1"))
    yield evaluation.min_dcf(0.2)


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("n_ids", [2, 15])
@pytest.mark.parametrize("has_gallery", [False, True])
@pytest.mark.parametrize("similarity", ["dot", "euclidean"])
def test_it_answers_as_all_the_scores_do(similarity, has_gallery, n_ids, device, to_device):
    arrays = dict(zip(["embeddings", "ids"], identities(1, n_ids=n_ids), strict=True))
    if has_gallery:
        arrays["gallery"], arrays["gallery_ids"] = identities(2, 23, n_ids + 1)
    labels, scores = every_pair(similarity, **arrays)
    whole = gpuauc.evaluate(labels, scores.astype(np.float32))
    sign = -1 if similarity == "euclidean" else 1
    given = [0.7, 9, 12.1, 1e60]
    arrays = {name: to_device(array) for name, array in arrays.items()}
    ours = evaluate_pairs(**arrays, similarity=similarity, thresholds=given, device=device)

    assert (ours.n_pos, ours.n_neg, ours.n_ignored) == (whole.n_pos, whole.n_neg, 0)
    assert ours.mann_whitney_u() == whole.mann_whitney_u()
    assert_close(ours.average_precision(), whole.average_precision())
    assert_close(ours.tied_pair_fraction(), whole.tied_pair_fraction())
    assert_close(ours.partial_roc_auc(fpr=(0, 0.1)), whole.partial_roc_auc(fpr=(0, 0.1)))
    assert_close(ours.eer().rate, whole.eer().rate)
    for point, wanted in zip(points(ours), points(whole), strict=True):
        np.testing.assert_equal(point, wanted._replace(threshold=sign * wanted.threshold))
        assert ours.at_threshold(point.threshold).threshold == point.threshold
    for threshold in *given, *np.array(given), ours.eer().threshold:
        wanted = whole.at_threshold(sign * threshold)
        np.testing.assert_equal(ours.at_threshold(threshold)[1:], wanted[1:])

    fpr, tpr, thresholds = map(to_numpy, ours.roc_curve())
    assert_close(np.trapezoid(tpr, fpr), whole.roc_auc())
    assert_close(fpr, (scores[~labels, None].astype(np.float32) >= sign * thresholds).mean(0))
    assert_close(tpr, (scores[labels, None].astype(np.float32) >= sign * thresholds).mean(0))
    *axes, thresholds = map(to_numpy, ours.det_curve(drop_intermediate=True))
    np.testing.assert_equal((*axes, sign * thresholds), whole.det_curve(drop_intermediate=True))


def test_any_other_threshold_is_exact_or_refused(device):
    embeddings, ids = identities(3, n_ids=20)
    whole = gpuauc.evaluate(*every_pair("dot", embeddings, ids))
    ours, refused = evaluate_pairs(embeddings, ids, similarity="dot", device=device), []
    for threshold in np.arange(-200, 200, 3.5).tolist():
        try:
            np.testing.assert_equal(ours.at_threshold(threshold), whole.at_threshold(threshold))
        except ValueError as error:
            refused.append(threshold if "thresholds=" in str(error) else None)
    assert 10 < len(refused) < 110
    again = evaluate_pairs(embeddings, ids, similarity="dot", thresholds=refused, device=device)
    for threshold in refused:
        np.testing.assert_equal(again.at_threshold(threshold), whole.at_threshold(threshold))


@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_cosine_at_any_scale(scale, device):
    rng = np.random.default_rng(0)
    ids = np.arange(60) % 6
    embeddings = rng.normal(size=(6, 9))[ids] + rng.normal(size=(60, 9))
    whole = gpuauc.evaluate(*every_pair("cosine", embeddings, ids))
    ours = evaluate_pairs(scale * embeddings, ids, device=device)
    assert ours.roc_auc() == whole.roc_auc()
    assert_close(ours.at_fpr(0.1).threshold, whole.at_fpr(0.1).threshold)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_distances_survive_an_offset_and_copies_are_at_zero(dtype, device):
    rng = np.random.default_rng(0)
    originals = (rng.normal(size=(30, 64)) + 1e4).astype(dtype)
    embeddings, ids = np.tile(originals, (2, 1)), np.arange(60) % 30
    ours = evaluate_pairs(embeddings, ids, similarity="euclidean", device=device)
    assert repr(ours.at_tpr(1)[:3]) == "(0.0, 30, 0)"
    farthest = -every_pair("euclidean", embeddings, ids)[1].min()
    assert to_numpy(ours.roc_curve()[2])[[0, -1]] == pytest.approx([-np.inf, farthest], rel=1e-7)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float64", "int8", "int64"])
def test_any_dtype_is_multiplied_in_float32_or_better(dtype, device):
    embeddings, ids = identities(4)
    embeddings *= 11
    given = embeddings.astype(bfloat16() if dtype == "bfloat16" else dtype)
    ours = evaluate_pairs(given, ids, similarity="dot", device=device)
    assert ours.at_fpr(0.1) == gpuauc.evaluate(*every_pair("dot", embeddings, ids)).at_fpr(0.1)


def test_other_libraries_and_kinds_of_id():
    torch, pd = pytest.importorskip("torch"), pytest.importorskip("pandas")
    (embeddings, ids), (gallery, gallery_ids) = identities(5), identities(6, n_ids=11)
    gallery_ids[gallery_ids == 0] = 10  # so that the two sides code their ids differently
    wanted = evaluate_pairs(embeddings, ids, gallery=gallery, gallery_ids=gallery_ids).to_dict()
    tensor = torch.tensor(embeddings, requires_grad=True)
    for ours, theirs in [
        (ids.astype(str).tolist(), pd.Series(gallery_ids.astype(str), dtype="category")),
        (torch.tensor(ids)[:, None], gallery_ids.astype(float)),
        (ids + 2**62, gallery_ids.astype(np.uint64) + 2**62),
        (ids * -(10**15), (gallery_ids * -(10**15)).tolist()),
    ]:
        result = evaluate_pairs(tensor, ours, gallery=pd.DataFrame(gallery), gallery_ids=theirs)
        assert result.to_dict() == pytest.approx(wanted, abs=1e-4)


GOOD = {"embeddings": [[1.0, 0], [1, 1], [0, 1]], "ids": [0, 0, 1]}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"embeddings": [[1.0, 0], [0, 0], [0, 1]]}, r"all zeros in 1 of 3 rows .*index 1"),
        ({"embeddings": [[1.0, 0], [1, 1], [np.nan, 1]]}, r"embeddings holds NaN.*index 2"),
        ({"embeddings": np.ma.masked_equal(GOOD["embeddings"], 0)}, "missing value in 2 of 3"),
        ({"gallery": [[np.inf, 1]], "gallery_ids": [0]}, "gallery holds NaN, infinity"),
        ({"embeddings": [0, 0, 1]}, "one embedding in each row"),
        ({"embeddings": np.full((3, 2), 1e20, "f"), "similarity": "dot"}, "Scale all"),
        ({"embeddings": np.full((3, 2), 1e-25, "f"), "similarity": "dot"}, "Scale all"),
        ({"ids": [0, 0, np.nan]}, "ids is missing .* index 2"),
        ({"ids": ["a", "a", None]}, "ids is missing .* index 2"),
        ({"ids": np.ma.masked_equal([0, 0, 1], 1)}, "ids is missing .* index 2"),
        ({"ids": [0, 0]}, "one id for each row"),
        ({"ids": [0, 1, 2]}, "no pair is positive"),
        ({"ids": [0, 0, 0]}, "no pair is negative"),
        ({"gallery": [[1, 1]], "gallery_ids": ["0"]}, "no id in common"),
        ({"gallery": [[1, 1]]}, "go together"),
        ({"gallery": [[1, 1, 1]], "gallery_ids": [0]}, "2 columns but gallery has 3"),
        ({"similarity": "l2"}, "similarity must be one of"),
        ({"thresholds": [np.nan]}, "thresholds holds NaN"),
    ],
)
def test_bad_input(changes, message, device):
    with pytest.raises(ValueError, match=message):
        evaluate_pairs(**GOOD | changes, device=device)


@pytest.mark.parametrize(
    "question",
    ["brier_score", "calibration_curve", "expected_calibration_error", "diagnose"],
)
def test_questions_about_every_score_are_refused(question):
    with pytest.raises(ValueError, match=f"{question} needs every pair's score"):
        getattr(evaluate_pairs(**GOOD), question)()


def test_a_pickle_is_plain_and_keeps_its_direction_and_its_refusals(device):
    ours = evaluate_pairs(*identities(7), similarity="euclidean", thresholds=9.9, device=device)
    pickled = pickle.dumps(ours)
    words = {word for _, word, _ in pickletools.genops(pickled) if isinstance(word, str)}
    assert [word for word in words if word.startswith(("gpuauc.", "cupy"))] == []
    loaded = pickle.loads(pickled)
    assert (loaded.at_threshold(9.9), loaded.eer()) == (ours.at_threshold(9.9), ours.eer())
    with pytest.raises(ValueError, match="not independent"):
        loaded.confidence_interval()
    with pytest.raises(ValueError, match="thresholds="):
        loaded.at_threshold(20.0)


def test_plots_and_progress(capsys):
    plot = pytest.importorskip("gpuauc.plot")
    from matplotlib.figure import Figure

    ours = evaluate_pairs(*identities(8, 200), similarity="euclidean", progress=True)
    assert "19900/19900" in capsys.readouterr().err
    for draw in plot.roc, plot.det, plot.precision_recall:
        assert len(draw(ours, Figure().subplots()).get_lines()[0].get_xdata()) > 50


def test_memory_stays_far_below_the_matrix(monkeypatch):
    monkeypatch.setattr(gpuauc._backends.tuning, "CPU_BUFFER_CELLS", 1 << 20)
    embeddings = np.random.default_rng(0).random((5000, 8), np.float32)
    tracemalloc.start()
    try:
        ours = evaluate_pairs(embeddings, np.arange(5000) // 4, device="cpu")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert ours.n_pos + ours.n_neg == 5000 * 4999 // 2
    assert peak < 5000 * 5000 * 4 / 8


@pytest.mark.usefixtures("any_block_size")
@pytest.mark.parametrize("spread", [3, 100])
def test_most_negatives_lie_below_every_positive(spread, device):
    embeddings, ids = identities(9, n_ids=12)
    embeddings += spread * np.random.default_rng(0).integers(-4, 5, (12, 5))[ids]
    labels, scores = every_pair("euclidean", embeddings, ids)
    assert (scores < scores[labels].min()).mean() > 0.7
    ours = evaluate_pairs(embeddings, ids, similarity="euclidean", device=device)
    whole = gpuauc.evaluate(labels, scores.astype(np.float32))
    assert ours.mann_whitney_u() == whole.mann_whitney_u()
    assert to_numpy(ours.roc_curve()[2])[-1] == -whole.roc_curve()[2][-1]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("width", [3, 64, 2048])
def test_copies_have_a_cosine_of_exactly_one(width, dtype, device):
    embeddings = np.random.default_rng(0).normal(size=(50, width)).astype(dtype).repeat(2, axis=0)
    ours = evaluate_pairs(embeddings, np.arange(100) // 2, thresholds=1, device=device)
    assert ours.at_threshold(1)[:3] == (1, 50, 0)
    assert to_numpy(ours.roc_curve()[2])[1] == 1


@pytest.mark.parametrize("kind", ["signs", "normalised signs", "bits", "counts"])
def test_codes_keep_their_ties_under_cosine(kind, device):
    rng, ids = np.random.default_rng(0), np.arange(60) % 6
    values = rng.normal(size=(6, 12))[ids] + rng.normal(size=(60, 12))
    codes = {"bits": values > 0, "counts": values.round()}.get(kind, np.sign(values)).astype("i1")
    given = codes / 12**0.5 if kind == "normalised signs" else codes
    labels, cosines = every_pair("cosine", codes, ids)
    whole = gpuauc.evaluate(labels, cosines.round(9))
    ours = evaluate_pairs(given, ids, device=device)
    assert ours.mann_whitney_u() == whole.mann_whitney_u()
    assert_close(ours.average_precision(), whole.average_precision())
