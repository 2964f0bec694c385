"""Many ranks give what one process gives. Functions that take a ``group`` run on the ranks."""

import importlib.util
import math
import warnings
from contextlib import nullcontext
from functools import partial
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest

import gpuauc
from tests.arrays import assert_close, to_numpy
from tests.streams.rows import S, Y, binary, filled, multiclass, multilabel, users, weights
from tests.streams.test_grouped import KEYS

torch = pytest.importorskip("torch")
dist = pytest.importorskip("torch.distributed")
distributed = pytest.importorskip("gpuauc.distributed")
FEW_BYTES = pytest.importorskip("gpuauc._ranks.answers").FEW_BYTES


def put_on(device):
    """Tensors, as a job has, wherever PyTorch can hold them."""
    if device == "cuda" and not torch.cuda.is_available():
        return np.asarray
    return lambda array: torch.tensor(array, device=device) if array.dtype.kind in "bif" else array


def shard(group, rank, rows, options):
    """Uneven, and with four ranks one is empty."""
    shares = {1: [0, 1], 2: [0, 0.8, 1], 3: [0, 0.75, 1, 1], 4: [0, 0.1, 0.1, 0.7, 1]}
    cuts = [int(len(rows[0]) * share) for share in shares[dist.get_world_size(group)]]
    part = slice(*cuts[rank : rank + 2])
    options = {k: v[part] if isinstance(v, np.ndarray) else v for k, v in options.items()}
    put = put_on(options["device"])
    return filled(*(array[part] for array in rows), batch=1000, put=put, **options)


def ask(group, rank, rows, options, questions):
    accumulator = shard(group, rank, rows, options)
    return [
        to_numpy(getattr(distributed, name)(accumulator, group, **keywords))
        for name, keywords in questions
    ]


def check(on_ranks, device, rows, questions, **options):
    """Returns the answers."""
    first, *others = on_ranks(ask, rows, {**options, "device": device}, questions)
    assert isinstance(first, list), first
    np.testing.assert_equal(others, [first] * len(others))
    whole = filled(*rows, batch=len(rows[0]), device="cpu", **options)
    for (name, keywords), answer in zip(questions, first, strict=True):
        assert_close(answer, getattr(whole, name)(**keywords))
    return first


BOTH = [("roc_auc", {}), ("average_precision", {})]
BINARY = [*BOTH, ("roc_auc", {"max_fpr": 0.3})]


def mostly_one_score():
    labels, scores = binary(3000)
    return labels, np.where(np.arange(3000) % 20, np.float32(0.5), scores)


def in_order(by):
    rows = binary(3000)
    return tuple(array[np.argsort(rows[by])] for array in rows)


@pytest.mark.parametrize(
    "rows",
    [
        pytest.param(binary(3000), id="float32"),
        pytest.param(binary(3000, np.float16), id="float16"),
        pytest.param(binary(3000, np.float64), id="float64"),
        pytest.param(binary(3000, np.int32, distinct=2), id="two scores"),
        pytest.param(mostly_one_score(), id="mostly one score"),
        pytest.param(in_order(by=0), id="one-class ranks"),
        pytest.param(in_order(by=1), id="disjoint scores"),
    ],
)
def test_binary(on_ranks, device, rows):
    assert check(on_ranks, device, rows, BINARY)[0] == gpuauc.roc_auc_score(*rows, device="cpu")


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_weights(on_ranks, device, dtype):
    check(on_ranks, device, binary(3000, dtype), BINARY, sample_weight=weights(3000) * 1e200)


def test_perfect_separation_is_exactly_one(on_ranks, device):
    rows = np.arange(999) > 400, np.arange(999, dtype=np.float32)
    assert check(on_ranks, device, rows, BINARY, sample_weight=weights(999)) == [1, 1, 1]


def test_multiclass(on_ranks, device):
    questions = [
        *BOTH,
        *(("roc_auc", {"average": average}) for average in (None, "weighted", "micro")),
        *(("roc_auc", {"multi_class": "ovo", "average": a}) for a in (None, "weighted")),
    ]
    check(on_ranks, device, multiclass(600, 3), questions, num_classes=3, softmax=True)


@pytest.mark.parametrize("weighted", [False, True])
def test_many_classes(on_ranks, device, weighted):
    """The last class has no rows."""
    labels, logits = multiclass(300, 110)
    questions = [
        ("average_precision", {"average": None, "undefined": "skip"}),
        ("roc_auc", {"multi_class": "ovo", "average": None, "undefined": "skip"}),
    ]
    extras = {"sample_weight": weights(300)} if weighted else {}
    check(
        on_ranks,
        device,
        (labels % 109, logits),
        questions,
        num_classes=110,
        softmax=False,
        **extras,
    )


def patched(group, rank, name, value, function, *arguments):
    with mock.patch(f"gpuauc._ranks.{name}", value):
        return function(group, rank, *arguments)


def test_columns_that_are_cut_into_ranges(on_three_ranks, device):
    on_ranks = partial(on_three_ranks, patched, "source.AllRanks._shares_out_columns", False)
    questions = [*BOTH, ("roc_auc", {"multi_class": "ovo", "average": None})]
    check(on_ranks, device, multiclass(600, 3), questions, num_classes=3, softmax=True)


def bounded_columns(group, rank, device):
    options = {"num_classes": 3, "softmax": False, "max_bytes": 8192, "device": device}
    accumulator = shard(group, rank, multiclass(1500, 3), options)
    return distributed.roc_auc(accumulator, group, average=None), accumulator.is_exact


def test_columns_past_max_bytes_on_some_ranks(on_three_ranks, device):
    values, are_exact = zip(*on_three_ranks(bounded_columns, device), strict=True)
    exact = filled(*multiclass(1500, 3), num_classes=3, softmax=False).roc_auc(average=None)
    assert are_exact == (False, True, True)
    np.testing.assert_equal(values[1:], values[:-1])
    np.testing.assert_allclose(values[0], exact, atol=0.01)


def test_multilabel(on_ranks, device):
    questions = [*BOTH, *(("roc_auc", {"average": average}) for average in ("samples", "micro"))]
    check(on_ranks, device, multilabel(600, 3), questions, num_labels=3, sample_weight=weights(600))


def three_one_and_none(group, rank, dtype, device):
    part = [slice(3), slice(3, 4), slice(0)][rank]
    accumulator = gpuauc.Accumulator(device=device)
    accumulator.update(torch.tensor(Y)[part], torch.tensor(S, dtype=dtype)[part])
    return distributed.roc_auc(accumulator, group), distributed.average_precision(
        accumulator, group
    )


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_uneven_ranks(on_three_ranks, device, dtype):
    assert_close(on_three_ranks(three_one_and_none, dtype, device), [[3 / 4, 5 / 6]] * 3)


def each_its_own_kind(group, rank, device):
    accumulator = gpuauc.Accumulator(device=device if rank else "cpu")
    part, dtype = [(slice(1), "float16"), (slice(1, 2), "float64"), (slice(2, 4), "int8")][rank]
    accumulator.update(Y[part], np.array(S[part], dtype), sample_weight=[3] if rank == 1 else None)
    return distributed.roc_auc(accumulator, group)


def test_ranks_may_differ_in_dtype_weights_and_device(on_three_ranks, device):
    assert_close(on_three_ranks(each_its_own_kind, device), [5 / 8] * 3)


def huge_counts(group, rank, device):
    accumulator = filled(*binary(40, seed=rank), device=device)
    for _ in range(34):
        accumulator.merge(accumulator)
    return distributed.roc_auc(accumulator, group)


def test_pairs_past_int64(on_three_ranks, device):
    rows = np.concatenate([binary(40, seed=rank) for rank in range(3)], axis=1)
    assert on_three_ranks(huge_counts, device) == [gpuauc.roc_auc_score(*rows, device="cpu")] * 3


def gathered(group, rank, rows, options):
    accumulator = shard(group, rank, rows, options)
    whole = distributed.gather(accumulator, group)
    curve = [to_numpy(array) for array in whole.evaluate().roc_curve()]
    return curve, whole.roc_auc_bounds(), whole.nbytes, distributed.roc_auc(accumulator, group)


def test_gather(on_ranks, device):
    rows = binary(3000)
    for curve, bounds, _, roc_auc in on_ranks(gathered, rows, {"device": device}):
        assert_close(curve, gpuauc.roc_curve(*rows, device="cpu"))
        assert bounds == (roc_auc, roc_auc)


def test_max_bytes(on_ranks, device):
    rows = binary(6000)
    exact = gpuauc.roc_auc_score(*rows, device="cpu")
    options = {"device": device, "max_bytes": 8192}
    for _, (low, high), size, roc_auc in on_ranks(gathered, rows, options):
        assert low < min(exact, roc_auc) <= max(exact, roc_auc) < high < low + 0.03
        assert size <= 8192


def by_group(group, rank, rows, options):
    accumulator = shard(group, rank, rows, options)
    return (
        distributed.grouped_roc_auc(accumulator, group, max_fpr=0.7).to_dict(),
        distributed.grouped_average_precision(accumulator, group).to_dict(),
        distributed.gather(accumulator, group).grouped_average_precision().to_dict(),
        distributed.roc_auc(accumulator, group),
    )


@pytest.mark.parametrize(
    "kind", ["bool", "int64", "uint64", "str", "bytes with final NULs", "dates"]
)
def test_groups(on_ranks, device, kind):
    rows, groups = binary(600, distinct=30), KEYS[kind]
    extras = {"sample_weight": weights(600)} if kind == "str" else {}
    up_to = gpuauc.grouped_roc_auc(*rows, groups, max_fpr=0.7, **extras).to_dict()
    precision = gpuauc.grouped_average_precision(*rows, groups, **extras).to_dict()
    for *tables, pooled in on_ranks(by_group, rows, {"groups": groups, "device": device, **extras}):
        for table, expected in zip(tables, [up_to, precision, precision], strict=True):
            assert table["groups"].dtype == expected["groups"].dtype
            assert table["groups"].tolist() == expected["groups"].tolist()
            for name in "values", "n_pos", "n_neg", "weights":
                assert_close(table[name], expected[name])
        assert_close(pooled, gpuauc.roc_auc_score(*rows, **extras))


def with_keys(group, rank, keys, device):
    """Rank 0 has a negative, and ranks 1 and 2 a positive on either side of it."""
    accumulator = gpuauc.Accumulator(
        grouped=str(keys[rank]) != "none", device=device if rank else "cpu"
    )
    if not isinstance(keys[rank], str):
        score = [np.float16([2]), np.int8([1]), np.float64([3])][rank]
        accumulator.update([rank > 0], score, groups=keys[rank])
    found = distributed.grouped_roc_auc(accumulator, group)
    return len(found.groups), found.mean()


@pytest.mark.parametrize(
    "keys",
    [
        [np.int8([-5]), np.int64([-5]), [-5.0]],
        [np.uint64([2**31]), np.int64([2**31]), np.uint32([2**31])],
        [np.array(["2020"], f"M8[{unit}]") for unit in ("D", "s", "ns")],
        [["a"], np.array(["a"], "U9"), np.array([np.str_("a")], object)],
    ],
)
def test_a_key_is_one_group_whatever_its_dtype(on_three_ranks, device, keys):
    assert on_three_ranks(with_keys, keys, device) == [(1, 0.5)] * 3


def narrow_and_wide_keys(group, rank):
    keys = np.uint64([2**63 + 1]) if rank else np.arange(20, dtype=np.uint8)
    accumulator = filled(*binary(len(keys)), groups=keys)
    return distributed.grouped_roc_auc(accumulator, group).groups.tolist()


def test_no_key_is_rounded_when_results_are_joined(on_three_ranks):
    assert on_three_ranks(narrow_and_wide_keys) == [[*range(20), 2**63 + 1]] * 3


@pytest.mark.parametrize(
    ("keys", "mention"),
    [
        ([[1], ["1"], [1]], "strings"),
        ([np.uint64([1]), [-1], [1]], "On rank 1: groups has negative"),
        ([[1], "none", [1]], "On rank 1: This Accumulator keeps no groups"),
        (["empty"] * 3, "empty"),
    ],
)
def test_bad_keys_on_one_rank_raise_on_all(on_three_ranks, device, keys, mention):
    for error in on_three_ranks(with_keys, keys, device):
        assert isinstance(error, ValueError)
        assert mention in str(error)


def rows_received(group, rank, keys):
    accumulator = filled(*binary(10_000, seed=rank), groups=keys, batch=10_000)
    calls = spied_on(distributed.grouped_roc_auc, accumulator, group)
    return max(arguments[0].nbytes for arguments in calls["all_to_all_single"])


@pytest.mark.parametrize("keys", [users(10_000, 400) * 4096, users(10_000, 400).astype("U3")])
def test_each_rank_holds_its_share_of_the_groups(jobs, keys):
    assert jobs("gloo").run(4, rows_received, keys) == pytest.approx([9 * 10_000] * 4, rel=0.3)


def one_class(group, rank, device):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", gpuauc.UndefinedMetricWarning)
        value = distributed.roc_auc(filled([1], [float(rank)], device=device), group)
    return math.isnan(value), [warning.category for warning in caught]


def test_one_class_is_nan_on_every_rank(on_three_ranks, device):
    assert on_three_ranks(one_class, device) == [(True, [gpuauc.UndefinedMetricWarning])] * 3


def with_a_fault(group, rank, fault, device):
    usual = {"y_true": Y, "y_score": np.float32(S)}
    keywords = fault.pop("keywords", {}) if rank == 1 else {}
    usual |= fault.pop("everywhere", {})
    fault.pop("keywords", None)
    accumulator = filled(**(usual | fault if rank == 1 else usual), device=device)
    return distributed.roc_auc(accumulator, group, **keywords)


FAULTS = [
    ({"y_true": [-1, 1, -1, 1]}, "two labels"),
    ({"y_score": np.array(S) + 2**53}, "rounding"),
    ({"pos_label": 0}, "pos_label"),
    ({"keywords": {"average": "mean"}}, "On rank 1: average"),
    ({"keywords": {"max_fpr": 0.5}}, "same call"),
    ({"everywhere": {"sample_weight": np.full(4, 1e307)}}, "sample_weight"),
    ({"everywhere": {"y_true": [], "y_score": []}}, "empty"),
]


@pytest.mark.parametrize(("fault", "mention"), FAULTS)
def test_bad_input_on_one_rank_raises_on_all(on_three_ranks, device, fault, mention):
    for error in on_three_ranks(with_a_fault, fault, device):
        assert isinstance(error, ValueError)
        assert mention in str(error)
    assert on_three_ranks(with_a_fault, {}, device) == [0.75] * 3  # the ranks are still in step


def with_a_bad_batch(group, rank, device):
    accumulator = filled(Y, S, device=device)
    if rank == 2:
        with pytest.raises(ValueError, match="4 rows"):
            accumulator.update(Y, S[:3])
        with pytest.raises(ValueError, match="NaN") if device == "cpu" else nullcontext():
            accumulator.update([1], [np.nan])
    return distributed.roc_auc(accumulator, group)


def test_a_bad_batch_is_refused_as_without_a_group(on_three_ranks, device):
    for outcome in on_three_ranks(with_a_bad_batch, device):
        assert outcome == 0.75 if device == "cpu" else "On rank 2: y_score is NaN" in str(outcome)


def out_of_memory(group, rank, victim, call, options, device):
    rows = multiclass(50, 3, seed=rank) if options else binary(50, seed=rank)
    accumulator = filled(*rows, device=device, **options)
    with mock.patch(victim, side_effect=MemoryError("full")) if rank == 1 else nullcontext():
        return getattr(distributed, call)(accumulator, group)


CLASSES = {"num_classes": 3, "softmax": True}


@pytest.mark.parametrize(
    ("victim", "call", "options"),
    [
        ("score_ranges._Probes.of", "roc_auc", {}),
        ("collectives._empty", "roc_auc", {}),
        ("collectives._array", "roc_auc", {}),
        ("score_ranges.rank", "average_precision", {}),
        ("score_ranges.weighted_mean", "average_precision", {}),  # after the last exchange
        ("parcels.pack", "roc_auc", CLASSES),
        ("source.InMemory", "roc_auc", CLASSES),
        ("collectives._empty", "gather", {}),
        ("parcels.unpack", "gather", CLASSES),
    ],
)
def test_no_memory_on_one_rank_raises_on_all(on_three_ranks, device, victim, call, options):
    for error in on_three_ranks(out_of_memory, f"gpuauc._ranks.{victim}", call, options, device):
        assert isinstance(error, MemoryError)
        assert "On rank 1: " in str(error)
    assert on_three_ranks(with_a_fault, {}, device) == [0.75] * 3  # the ranks are still in step


COLLECTIVES = "all_to_all_single", "all_gather", "all_reduce", "broadcast"


def spied_on(function, *arguments):
    """The arguments of each collective that a call makes."""
    spies = {name: mock.Mock(wraps=getattr(dist, name)) for name in COLLECTIVES}
    with mock.patch.multiple(dist, **spies):
        function(*arguments)
    return {name: [call.args for call in spy.call_args_list] for name, spy in spies.items()}


def traffic(group, rank, rows, options):
    """The bytes that this rank passed to, and got from, each kind of collective."""
    size = dist.get_world_size(group)
    accumulator = filled(*(array[rank::size] for array in rows), batch=10**6, **options)
    calls = spied_on(distributed.roc_auc, accumulator, group)
    reduced = [arguments[0].nbytes for arguments in calls["all_reduce"]]
    return {
        "sent": sum(arguments[1].nbytes for arguments in calls["all_to_all_single"]),
        "received": sum(arguments[0].nbytes for arguments in calls["all_to_all_single"]),
        "gathered": sum(size * arguments[1].nbytes for arguments in calls["all_gather"]),
        "reduced": [nbytes for nbytes in reduced if nbytes > 4],  # checking in takes 4
        "broadcasts": len(calls["broadcast"]),
        "collectives": sum(map(len, calls.values())),
    }


@pytest.mark.parametrize("order", ["shuffled", "disjoint"])
def test_the_manuals_formula_for_bytes(on_ranks, order):
    n_rows = 80_000
    scores = np.random.default_rng(0).permutation(n_rows)
    scores = np.arange(n_rows).reshape(4, -1).T.ravel() if order == "disjoint" else scores
    reports = on_ranks(traffic, (binary(n_rows)[0], scores.astype(np.float32)), {})
    size = len(reports)
    for report in reports:
        assert report["sent"] == 4 * n_rows // size + 16 * size
        assert report["received"] == pytest.approx(report["sent"], rel=0.05)
        assert report["gathered"] == 16 * size * (max(256, size) + 4)
        assert (report["reduced"], report["broadcasts"]) == ([], 0)


@pytest.mark.parametrize("n_distinct", [1000, 70_000])
def test_a_shared_score_travels_once(jobs, n_distinct):
    labels, scores = binary(80_000)
    scores[n_distinct:] = 0.5
    for report in jobs("gloo").run(4, traffic, (labels, scores), {}):
        assert report["received"] == pytest.approx(8 * n_distinct / 4 + 96, rel=0.1)  # 4 + 2 + 2


def test_16_bit_scores_are_one_all_reduce(on_ranks):
    for report in on_ranks(traffic, binary(5000, np.float16), {}):
        assert (report["sent"], report["gathered"], report["broadcasts"]) == (0, 0, 0)
        assert report["reduced"] == [2**20]


@pytest.mark.parametrize("max_bytes", [None, 2048 * 40])
def test_all_columns_travel_at_once(jobs, max_bytes):
    counts = set()
    for width in 8, 40:
        options = {"num_classes": width, "softmax": False, "max_bytes": max_bytes}
        for report in jobs("gloo").run(4, traffic, multiclass(12_000, width), options):
            counts.add(report["collectives"])
            if not max_bytes:  # a quarter of the columns, and each row's class
                assert report["received"] == pytest.approx(12_000 * (width + 4), rel=0.02)
    assert len(counts) == 1


def in_inference_mode(group, rank, dtype):
    with torch.inference_mode():
        accumulator = filled(Y, np.array(S, dtype))
        calls = [spied_on(f, accumulator, group) for f in (distributed.roc_auc, distributed.gather)]
    results = [arguments[0] for call in calls for name in call for arguments in call[name]]
    return {(result[0] if type(result) is list else result).is_inference() for result in results}


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_gloo_is_given_no_inference_tensor(on_three_ranks, dtype):
    """It cannot write to one in PyTorch 2.4."""
    assert on_three_ranks(in_inference_mode, dtype) == [{False}] * 3


def transport_chosen(group, rank, transports, ranks_on_gpus, bound):
    """For small values and for rows, with only the group's description made up."""
    from gpuauc._ranks.collectives import Ranks

    backend = SimpleNamespace(name="cuda:0" if rank in ranks_on_gpus else "cpu")
    with (
        mock.patch.object(dist, "get_backend_config", return_value=transports),
        mock.patch.object(type(group), "bound_device_id", bound and torch.device(bound)),
        mock.patch.object(torch.cuda, "current_device", return_value=5) as current_device,
    ):
        ranks = Ranks(group)
        return str(ranks._device), str(ranks._device_for(backend)), current_device.called


@pytest.mark.parametrize(
    ("transports", "ranks_on_gpus", "bound", "expected"),
    [
        ("cpu:gloo,cuda:gloo", [0, 1, 2], None, ("cpu", "cpu", False)),
        ("cpu:gloo,cuda:nccl", [], None, ("cpu", "cpu", False)),
        ("cpu:gloo,cuda:nccl", [0, 2], None, ("cpu", "cpu", False)),
        ("cpu:gloo,cuda:nccl", [0, 1, 2], None, ("cpu", "cuda:5", True)),
        ("cpu:gloo,cuda:nccl", [0, 1, 2], "cuda:3", ("cpu", "cuda:3", False)),
        ("cuda:nccl", [], None, ("cuda:5", "cuda:5", True)),
        ("cuda:nccl", [], "cuda:3", ("cuda:3", "cuda:3", False)),
    ],
)
def test_the_choice_of_transport(on_three_ranks, transports, ranks_on_gpus, bound, expected):
    assert on_three_ranks(transport_chosen, transports, ranks_on_gpus, bound) == [expected] * 3


def sampler_on_nccl(group, rank):
    with (
        mock.patch.object(dist, "get_backend_config", return_value="cuda:nccl"),
        mock.patch.object(torch.cuda, "current_device", side_effect=AssertionError),
    ):
        return list(distributed.EvalSampler("abc", group))


def test_the_sampler_does_not_start_cuda(on_three_ranks):
    assert on_three_ranks(sampler_on_nccl) == [[0], [1], [2]]


def under_accelerate(group, rank, prepared, options):
    from accelerate.data_loader import prepare_data_loader

    loader = torch.utils.data.DataLoader(
        range(9), 2, sampler=distributed.EvalSampler(range(9), group)
    )
    if prepared:
        loader = prepare_data_loader(loader, num_processes=3, process_index=rank, **options)
    return [row for batch in loader for row in batch.tolist()]


@pytest.mark.parametrize("options", [{}, {"even_batches": False}])
def test_a_second_sharding_by_accelerate_is_refused(on_three_ranks, options):
    if not importlib.util.find_spec("accelerate"):
        pytest.skip("Accelerate is not installed")
    for error in on_three_ranks(under_accelerate, True, options):
        assert "Leave this loader out of prepare()" in str(error)
    assert on_three_ranks(under_accelerate, False, {}) == [[0, 3, 6], [1, 4, 7], [2, 5, 8]]


@pytest.fixture
def with_few_rows(on_three_ranks):
    """As shipped, where they are simply shared."""
    return partial(on_three_ranks, patched, "answers.FEW_BYTES", FEW_BYTES)


def test_few_rows(with_few_rows, device):
    check(with_few_rows, device, binary(600), BINARY)
    check(with_few_rows, device, binary(600, np.float16), BINARY, sample_weight=weights(600))
    questions = [*BOTH, ("roc_auc", {"average": "micro"}), ("roc_auc", {"multi_class": "ovo"})]
    check(with_few_rows, device, multiclass(600, 3), questions, num_classes=3, softmax=True)
    questions = [("roc_auc", {"average": average}) for average in (None, "samples")]
    check(with_few_rows, device, multilabel(600, 3), questions, num_labels=3)
    assert_close(with_few_rows(each_its_own_kind, device), [5 / 8] * 3)


@pytest.mark.parametrize(("fault", "mention"), FAULTS)
def test_bad_input_among_few_rows(with_few_rows, fault, mention):
    for error in with_few_rows(with_a_fault, fault, "cpu"):
        assert isinstance(error, ValueError)
        assert mention in str(error)


def count_collectives(group, rank, function):
    return sum(map(len, spied_on(function, filled(*binary(100)), group).values()))


def test_few_rows_take_fewer_collectives_than_gathering(with_few_rows):
    ours, gathering = (
        with_few_rows(count_collectives, f) for f in (distributed.roc_auc, distributed.gather)
    )
    assert max(ours) < min(gathering)


def sampled(group, rank):
    labels, scores = np.array([1, 0, 1]), np.array([1, 2, 3])
    sampler = distributed.EvalSampler(labels, group)
    sampler.set_epoch(3)
    accumulator = gpuauc.Accumulator()
    for batch in torch.utils.data.DataLoader([*zip(labels, scores, strict=True)], sampler=sampler):
        accumulator.update(*batch)
    return list(sampler), len(sampler), distributed.roc_auc(accumulator, group)


def test_the_sampler_repeats_no_row(on_ranks):
    indices, lengths, values = zip(*on_ranks(sampled), strict=True)
    assert sorted(index for part in indices for index in part) == [0, 1, 2]
    assert [*lengths] == [*map(len, indices)]
    assert {*values} == {0.5}


def test_without_a_process_group_the_job_is_this_process():
    accumulator = filled(Y, S)
    distributed.gather(accumulator).update([0], [9])
    assert distributed.roc_auc(accumulator) == 0.75
    assert_close(distributed.average_precision(accumulator), 5 / 6)
    assert distributed.grouped_roc_auc(filled(Y, S, groups=np.ones(4))).mean() == 0.75
