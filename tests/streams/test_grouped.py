"""An accumulator with groups gives what the one-call functions give."""

import copy
import datetime
import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import gpuauc
from gpuauc import Accumulator
from gpuauc._streams import grouped_store
from tests.arrays import assert_close, to_numpy
from tests.outcomes import refuses
from tests.streams.rows import S, Y, binary, filled, users, weights

VERSION_2 = Path(__file__).parent / "version2"
IDS = users(600)
KEYS = {
    "int64": IDS,
    "negative int8": (IDS - 10).astype(np.int8),
    "bool": IDS > 5,
    "sparse": IDS * 10**17 - 10**18,
    "sparse in 32 bits": IDS * 2 * 10**8 - 2 * 10**9,
    "uint64": IDS.astype(np.uint64) + np.uint64(2**64 - 20),
    "float": IDS * 1.0,
    "str": np.array([f"usér {number**3}" for number in IDS]),
    "bytes with final NULs": np.array([b"u" + bytes(int(number)) for number in IDS], object),
    "one long str": np.array(["u" * (5000 if number == 3 else number) for number in IDS], object),
    "dates": np.datetime64("2020-01-01") + 3 * IDS,
}


def assert_same(found, expected):
    assert type(found) is gpuauc.GroupedScores
    assert type(found.groups) is type(expected.groups)
    found, expected = found.to_dict(), expected.to_dict()
    assert found.keys() == expected.keys()
    assert found["groups"].tolist() == expected["groups"].tolist()
    if expected["groups"].dtype.kind in "iuM":
        assert found["groups"].dtype == expected["groups"].dtype
    for name in "values", "n_pos", "n_neg", "weights":
        assert_close(found[name], expected[name])


@pytest.fixture(params=["usual pieces", "few pieces"])
def _any_number_of_pieces(request, monkeypatch):
    if request.param == "few pieces":
        monkeypatch.setattr(grouped_store, "_LOOSE_PIECES", 2)
        monkeypatch.setattr(grouped_store, "_LOOSE_NAME_BYTES", 1000)


@pytest.mark.parametrize("kind", KEYS)
@pytest.mark.usefixtures("_any_number_of_pieces")
def test_keys_of_every_kind(device, kind):
    rows, groups = binary(600, distinct=30), KEYS[kind]
    accumulator = filled(*rows, groups=groups, batch=70, device=device)
    assert_same(accumulator.grouped_roc_auc(), gpuauc.grouped_roc_auc(*rows, groups, device="cpu"))


@pytest.mark.parametrize("kind", ["int64", "str"])
@pytest.mark.parametrize("dtype", [np.float16, np.float64])
def test_weights_masks_and_ignored_rows(device, kind, dtype):
    (labels, scores), groups = binary(600, dtype), KEYS[kind]
    labels[IDS == 4] = -100
    given = {"sample_weight": weights(600), "mask": weights(600, 1) > 0, "ignore_index": -100}
    accumulator = filled(labels, scores, groups=groups, device=device, **given)
    for name, keywords in ("roc_auc", {"max_fpr": 0.4}), ("average_precision", {}):
        function, method = (getattr(owner, f"grouped_{name}") for owner in (gpuauc, accumulator))
        assert_same(
            method(**keywords), function(labels, scores, groups, device="cpu", **given, **keywords)
        )
        pooled = getattr(gpuauc, f"{name}_score")(labels, scores, device="cpu", **given, **keywords)
        assert_close(getattr(accumulator, name)(**keywords), pooled)
    assert repr(accumulator.evaluate()) == repr(gpuauc.evaluate(labels, scores, **given))


def test_results_lie_where_the_rows_did(to_device):
    rows = [to_device(array) for array in (*binary(600), IDS)]
    accumulator = Accumulator(grouped=True)
    accumulator.update(*rows[:2], groups=rows[2])
    found = accumulator.grouped_roc_auc()
    assert type(found.values) is type(found.weights) is type(rows[0])
    assert_same(found, gpuauc.grouped_roc_auc(*rows))


def test_a_batch_is_copied(to_device):
    rows = [to_device(array).copy() for array in ([False, True], [1.0, 2.0], [2**40, 2**40])]
    accumulator = Accumulator(grouped=True)
    accumulator.update(*rows[:2], groups=rows[2])
    for array in rows:
        array[...] = 0
    assert [to_numpy(column).tolist() for column in accumulator.grouped_roc_auc()[:2]] == [
        [2**40],
        [1],
    ]


def test_one_query_a_row_with_one_right_answer(device):
    accumulator = Accumulator(grouped=True, device=device)
    scores = [[0.5, 0.3, 0.2], [0.5, 0.3, 0.2]]
    accumulator.update([[1, 0, 0], [0, 1, 0]], scores, groups=[["a"], ["b"]])
    assert_close(accumulator.grouped_roc_auc().values, [1, 0.5])


def test_two_logits(device):
    accumulator = Accumulator(grouped=True, softmax=True, device=device)
    accumulator.update([0, 1], [[9.0, 5.0], [0.0, 1.0]], groups=[3, 3])
    assert_close(accumulator.grouped_roc_auc().values, [1])


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (np.int8([-1, 1]), np.int64([-1, 2**40]), [-1, 1, 2**40]),
        (np.uint32([2**31, 1]), np.int32([-1, 1]), [-1, 1, 2**31]),
        ([1, 2], [2**63, 2**63 + 1], [1, 2, 2**63, 2**63 + 1]),
        (np.uint64([1, 2**64 - 1]), [1, 2**53 + 1], [1, 2**53 + 1, 2**64 - 1]),
        ([True, False], [1.0, 2.0], [0, 1, 2]),
        (["b", "a"], np.array(["a", "long"]), ["a", "b", "long"]),
        (
            np.array(["2020-01-02"] * 2, "M8[D]"),
            np.array(["2020-01-02T00", "2020-01-01T05"], "M8[s]"),
            [datetime.datetime(2020, 1, 1, 5), datetime.datetime(2020, 1, 2)],
        ),
    ],
)
@pytest.mark.parametrize("order", [1, -1])
def test_batches_may_differ_in_dtype(device, first, second, expected, order):
    batches = [(np.float16([1, 2]), first, None), (np.int32([3, 4]), second, [1.0, 1.0])][::order]
    accumulator = Accumulator(grouped=True, device=device)
    for scores, groups, row_weights in batches:
        accumulator.update([0, 1], scores, groups=groups, sample_weight=row_weights)
    found = accumulator.grouped_roc_auc()
    assert found.groups.tolist() == expected
    assert found.weights.sum() == 4


def test_pythons_dates_come_back_as_numpys(device):
    pd = pytest.importorskip("pandas")
    noon = datetime.datetime(2020, 1, 1, 12, tzinfo=datetime.UTC)
    east = noon.astimezone(datetime.timezone(datetime.timedelta(hours=9)))
    for first, second, expected in [
        ([noon.date()], np.array(["2020-01-01"], "M8[s]"), np.datetime64("2020-01-01")),
        ([east], pd.Series([noon]), np.datetime64("2020-01-01T12")),
        ([datetime.timedelta(1)], np.array([24], "m8[h]"), np.timedelta64(1, "D")),
    ]:
        accumulator = Accumulator(grouped=True, device=device)
        accumulator.update([0], [1], groups=first)
        accumulator.update([1], [2], groups=second)
        found = pickle.loads(pickle.dumps(accumulator)).grouped_roc_auc()
        assert (list(found.groups), found.mean()) == ([expected], 1)


@pytest.mark.parametrize("padding", [None, -100])
def test_a_dropped_rows_key_does_not_count(device, padding):
    accumulator = Accumulator(grouped=True, device=device)
    accumulator.update([0], [1], groups=[None], mask=[False])
    accumulator.update([0, 1, 1], [1, 2, 3], groups=["a", "a", padding], mask=[1, 1, 0])
    assert accumulator.grouped_roc_auc().groups.tolist() == ["a"]
    assert accumulator.evaluate().n_ignored == 2


def test_negative_padding_beside_uint64(device):
    accumulator = Accumulator(grouped=True, device=device)
    accumulator.update([0, 1], [1, 2], groups=[5, -1], mask=[True, False])
    accumulator.update([1], [2], groups=np.uint64([5]))
    assert accumulator.grouped_roc_auc().mean() == 1


@pytest.mark.parametrize(
    ("first", "second", "mentions"),
    [
        ([1, 1], ["1", "1"], ["integers", "strings"]),
        (["a", "a"], [b"a", b"a"], ["strings", "bytes"]),
        ([-1, -1], np.uint64([1, 1]), ["negative", "uint64"]),
        (np.uint64([1, 1]), [-1, -1], ["negative", "uint64"]),
        ([1, 1], [1, 1.5], ["whole number"]),
        (["a", "a"], ["a", None], ["missing"]),
        ([1, 1], [1, 1, 1], ["groups", "3 rows"]),
        ([1, 1], None, ["groups="]),
    ],
)
def test_a_refused_batch_leaves_no_trace(device, first, second, mentions):
    accumulator = Accumulator(grouped=True, device=device)
    accumulator.update([0, 1], [1, 2], groups=first)
    with refuses(*mentions):
        accumulator.update([1, 0], [1.0, 2.0], groups=second)
    assert accumulator.grouped_roc_auc().mean() == accumulator.roc_auc() == 1


def test_a_batch_with_the_wrong_keys_teaches_no_label(device):
    accumulator = Accumulator(grouped=True, device=device)
    accumulator.update([1], [2], groups=[7])
    with refuses("strings"):
        accumulator.update([-1], [1], groups=["a"])
    accumulator.update([0], [1], groups=[7])
    assert accumulator.grouped_roc_auc().mean() == 1


@pytest.mark.parametrize("keys", [["a", 1], [datetime.time.min] * 2, [-1, 2**63], [2**70, 1]])
def test_keys_that_no_file_could_hold(keys):
    with pytest.raises(TypeError, match=r"str\(\)"):
        Accumulator(grouped=True).update([0, 1], [1, 2], groups=keys)


def test_a_bad_value(device):
    accumulator = Accumulator(grouped=True, device=device)
    with refuses("NaN"):
        accumulator.update([0, 1], [1, np.nan], groups=[1, 1])
        accumulator.grouped_roc_auc()


def test_what_cannot_work():
    grouped, plain = filled(Y, S, groups=np.ones(4)), filled(Y, S)
    for mention, call in [
        ("max_bytes", lambda: Accumulator(grouped=True, max_bytes=10**6)),
        ("binary", lambda: Accumulator(grouped=True, num_classes=3)),
        ("binary", lambda: Accumulator(grouped=True, num_labels=3)),
        ("grouped", lambda: Accumulator(grouped="user")),
        ("grouped=True", lambda: plain.update(np.array(Y), np.array(S), groups=np.ones(4))),
        ("grouped=True", plain.grouped_roc_auc),
        ("grouped=True", lambda: plain.merge(grouped)),
        ("grouped=True", lambda: grouped.merge(plain)),
        ("strings", lambda: grouped.merge(filled(Y, S, groups=np.array([*"abcd"])))),
        ("empty", Accumulator(grouped=True).grouped_roc_auc),
        ("empty", filled(Y, S, groups=np.ones(4), mask=np.zeros(4)).grouped_roc_auc),
    ]:
        with refuses(mention):
            call()


@pytest.mark.parametrize("kind", KEYS)
def test_merging_and_round_trips(device, tmp_path, kind):
    (labels, scores), groups, row_weights = binary(600), KEYS[kind], weights(600)
    row_weights[:200] = 1
    whole = filled(labels[:200], scores[:200], groups=groups[:200], device=device)
    rest = filled(labels[200:], scores[200:], groups=groups[200:], sample_weight=row_weights[200:])
    rest.save(tmp_path / "rest")
    whole.merge(Accumulator.load(tmp_path / "rest"))
    whole.merge(filled(Y, S, groups=groups, mask=np.zeros(4), batch=4))
    expected = gpuauc.grouped_roc_auc(labels, scores, groups, sample_weight=row_weights)
    for duplicate in whole, copy.deepcopy(whole), pickle.loads(pickle.dumps(whole)):
        assert_same(duplicate.grouped_roc_auc(), expected)


def test_saving_with_no_rows():
    for accumulator in Accumulator(grouped=True), filled(Y, S, groups=IDS, mask=IDS < 0, batch=4):
        duplicate = pickle.loads(pickle.dumps(accumulator))
        duplicate.update(Y, S, groups=[*"aaaa"])
        assert duplicate.grouped_roc_auc().mean() == 0.75


@pytest.mark.parametrize(("name", "groups"), [("integers", [-7, 9]), ("strings", ["ann", "zoë"])])
def test_version_2_files_still_load(device, name, groups):
    """They hold the labels 0, 1, 1, 0 and the scores 1 to 4, two rows in each group."""
    found = Accumulator.load(VERSION_2 / f"grouped_{name}.npz", device=device).grouped_roc_auc()
    assert (found.groups.tolist(), found.values.tolist()) == (groups, [1, 0])


@pytest.mark.parametrize(
    ("name", "changes"),
    [
        ("integers", {"groups": np.int32([1, 2])}),
        ("integers", {"groups": np.float32([1, 2, 3, 4])}),
        ("integers", {"group_dtype": "<u8"}),
        ("integers", {"group_dtype": "O"}),
        ("integers", {"roles": np.uint8([0, 1, 2, 3])}),
        ("strings", {"groups": np.int32([0, 0, 1, 2])}),
        ("strings", {"names": np.frombuffer(b"annann", np.uint8)}),
    ],
)
def test_inconsistent_files(tmp_path, name, changes):
    with np.load(VERSION_2 / f"grouped_{name}.npz") as arrays:
        np.savez(tmp_path / "state.npz", **{**arrays, **changes})
    with refuses("damaged"):
        Accumulator.load(tmp_path / "state.npz")


def test_updates_from_several_threads():
    (labels, scores), accumulator = binary(600), Accumulator(grouped=True)

    def update(row):
        accumulator.update(labels[row::200], scores[row::200], groups=KEYS["str"][row::200])
        accumulator.grouped_roc_auc()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(update, range(200)))
    assert_same(accumulator.grouped_roc_auc(), gpuauc.grouped_roc_auc(labels, scores, KEYS["str"]))


@pytest.mark.parametrize(
    ("dtype", "keys"), [(np.float32, "sparse"), (np.float64, "int64"), (np.float32, "str")]
)
def test_at_most_14_bytes_a_row(dtype, keys):
    (labels, scores), accumulator = binary(600, dtype), Accumulator(grouped=True)
    groups = users(600, 600).astype("U9") if keys == "str" else KEYS[keys]
    for n_batches in range(1, 201):
        accumulator.update(labels, scores, groups=groups)
        assert accumulator.nbytes <= 14 * 600 * n_batches + 100_000 * (keys == "str")


def test_an_update_with_integer_keys_does_not_wait_for_a_gpu(backend_name, to_device):
    if backend_name != "emulated":
        pytest.skip("only the emulator counts waits")
    from tests.emulation.machine import gpu

    rows, accumulator = [to_device(x) for x in (*binary(600), IDS)], Accumulator(grouped=True)
    accumulator.update(*rows[:2], groups=rows[2])
    before = gpu.syncs
    accumulator.update(*rows[:2], groups=rows[2], mask=rows[2] > 3)
    assert gpu.syncs == before
