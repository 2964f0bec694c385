"""``RetrievalAUROC`` beside torchmetrics' own."""

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close
from tests.outcomes import refuses
from tests.streams.test_torchmetrics import ours, place, tensors, theirs, through_a_file, torch  # noqa: F401


def queries(device="cpu"):
    """Sixty queries, of which some lack positives and some negatives."""
    rng = np.random.default_rng(0)
    indexes = rng.integers(60, size=400)
    target = (rng.random(400) < indexes / 60).astype(int)
    preds = np.float32(rng.random(400) + 0.3 * target)
    target[::13] = -100
    return tensors(device, preds, target, 7 * indexes)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"top_k": 4},
        {"max_fpr": 0.5},
        {"aggregation": "median"},
        {"aggregation": lambda values, dim: values.std(dim)},
    ],
)
def test_a_change_of_import(place, keywords):  # noqa: F811
    metrics = [
        m.RetrievalAUROC("neg", -100, **keywords).to(place) for m in (ours, theirs.retrieval)
    ]
    for batch in zip(*(each.chunk(2) for each in queries(place)), strict=True):
        torch.testing.assert_close(*(metric(*batch) for metric in metrics))
    torch.testing.assert_close(*(metric.compute() for metric in metrics))


def test_queries_with_one_class():
    # Two in the right order, two in the wrong one, a negative alone and a positive alone.
    batch = tensors("cpu", [1.0, 2, 3, 4, 5, 6, 7], [0, 1, 1, 0, 0, 1, 0], [0, 0, 1, 1, 2, 3, 4])
    metric = ours.RetrievalAUROC()
    with pytest.warns(gpuauc.UndefinedMetricWarning, match="3 of 5 queries") as caught:
        assert metric(*batch) == metric.compute() == 0.5
    assert len(caught) == 1
    values = [ours.RetrievalAUROC(action)(*batch).item() for action in ("skip", "neg", "pos")]
    assert_close(values, [1 / 2, 1 / 5, 3 / 4], 1e-6)
    with refuses("no positive target in 2 of 5"):
        ours.RetrievalAUROC("error")(*batch)
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        assert ours.functional.retrieval_auroc(batch[0][:1], batch[1][:1]).isnan()


def test_the_order_of_rows_breaks_no_tie_at_top_k():
    for target in [1, 1, 0, 0], [1, 0, 1, 0]:
        assert ours.functional.retrieval_auroc(*tensors("cpu", [3.0, 2, 2, 1], target), 2) == 0.75


@pytest.mark.parametrize("writer", [ours, theirs.retrieval], ids=["ours", "theirs"])
def test_a_checkpoint_resumes(writer):
    first, second, whole = (m.RetrievalAUROC("skip", -100) for m in (writer, ours, ours))
    first.update(*(each[:150] for each in queries()))
    first.persistent(True)
    second.load_state_dict(through_a_file(first.state_dict()))
    second.update(*(each[150:] for each in queries()))
    assert second.compute() == whole(*queries())


def share_of_queries(group, rank, top_k):
    metric = ours.RetrievalAUROC("skip", -100, top_k, process_group=group)
    metric.update(*(each[rank::3] for each in queries()))
    return metric.compute().item()


@pytest.mark.parametrize("top_k", [None, 3])
def test_queries_span_ranks(on_three_ranks, top_k):
    expected = ours.RetrievalAUROC("skip", -100, top_k)(*queries()).item()
    assert on_three_ranks(share_of_queries, top_k) == [expected] * 3


def test_top_k_on_either_backend(device):
    """Host tensors, so that the emulator can run this too."""
    metric = ours.RetrievalAUROC("skip", -100, 3)
    expected = metric(*queries())
    rows = gpuauc.Accumulator(ignore_index=-100, device=device, grouped=True)
    metric._keep_rows_in(ours._queries.QueryStore(rows))
    metric.update(*queries())
    assert metric.compute() == expected
