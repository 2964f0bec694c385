"""Arrays of every supported library, on the host."""

import array
from decimal import Decimal

import numpy as np
import pytest

import gpuauc
from gpuauc import roc_auc_score
from tests.arrays import assert_close
from tests.outcomes import refuses

need = pytest.importorskip


def jax_on_host(data):
    jax = need("jax")
    return jax.device_put(data, jax.devices("cpu")[0])


# Each takes a NumPy array. The containers of the second table can hold text and nulls.
CONTAINERS = {
    "list": lambda data: data.tolist(),
    "torch": lambda data: need("torch").tensor(data),
    "jax": jax_on_host,
}
COLUMNS = {
    "tuple": tuple,
    "object array": lambda data: np.array(data, object),
    "pandas": lambda data: need("pandas").Series(data, index=np.arange(len(data))[::-1]),
    "pandas nullable": lambda data: need("pandas").Series(data).convert_dtypes(),
    "pandas arrow": lambda data: (
        need("pandas").Series(data).convert_dtypes(dtype_backend="pyarrow")
    ),
    "pandas categorical": lambda data: need("pandas").Series(data, dtype="category"),
    "polars": lambda data: need("polars").Series(data),
    "arrow": lambda data: need("pyarrow").array(data),
    "arrow slice": lambda data: need("pyarrow").array(data[:1] + data)[1:],
    "arrow chunks": lambda data: need("pyarrow").chunked_array([data[:3], data[3:]]),
    "arrow dictionary": lambda data: need("pyarrow").array(data).dictionary_encode(),
}
VECTORS = CONTAINERS | {
    name: lambda data, make=make: make(data.tolist()) for name, make in COLUMNS.items()
}
MATRICES = CONTAINERS | {
    "pandas": lambda data: need("pandas").DataFrame(data),
    "pandas nullable": lambda data: need("pandas").DataFrame(data).convert_dtypes(),
    "polars": lambda data: need("polars").from_numpy(data, orient="row"),
    "arrow": lambda data: need("pyarrow").table({str(c): v for c, v in enumerate(data.T)}),
    "list of arrays": list,
}

LABELS, SCORES = [0, 1, 0, 1, 1], [0.125, 0.25, 0.375, 0.5, 0.0]


@pytest.mark.parametrize("library", VECTORS)
def test_every_argument(library, device):
    data = LABELS, SCORES, [1.0, 3.0, 1.0, 1.0, 9.5], [True, True, True, True, False]
    labels, scores, weights, mask = (VECTORS[library](np.array(values)) for values in data)
    options = {"sample_weight": weights, "mask": mask, "device": device}
    assert_close(roc_auc_score(labels, scores, **options), 5 / 8)
    assert {type(part) for part in gpuauc.roc_curve(labels, scores, **options)} == {np.ndarray}
    groups = VECTORS[library](np.array([4, 4, 2, 2, 2]))
    assert gpuauc.grouped_roc_auc(labels, scores, groups, device=device).values.tolist() == [0.5, 1]


@pytest.mark.parametrize("library", MATRICES)
def test_matrices(library, device):
    scores = MATRICES[library](np.array([[4, 2, 2], [5, 1, 2], [1, 3, 4]]) / 8)
    options = {"average": None, "device": device}
    assert_close(roc_auc_score([0, 1, 2], scores, multi_class="ovr", **options), [0.5, 0, 1])
    indicators = MATRICES[library](np.eye(3, dtype=int))
    assert_close(roc_auc_score(indicators, scores, **options), [0.5, 0, 1])


@pytest.mark.parametrize("library", COLUMNS)
def test_text(library, device):
    labels = COLUMNS[library](["no", "yes", "no", "yes", "yes"])
    assert roc_auc_score(labels, SCORES, pos_label="yes", device=device) == 0.5
    assert (
        roc_auc_score(labels, SCORES, pos_label="no", mask=[1, 1, 1, 1, 0], device=device) == 0.25
    )
    groups = COLUMNS[library](["z", "z", "a", "a", "a"])
    result = gpuauc.grouped_roc_auc(LABELS, SCORES, groups, device=device)
    assert (result.groups.tolist(), result.values.tolist()) == (["a", "z"], [0.5, 1])


@pytest.mark.parametrize("library", COLUMNS)
@pytest.mark.parametrize(
    ("argument", "values"),
    [
        ("y_true", [0, 1, 0, 1]),
        ("y_true", [False, True, False, True]),
        ("y_true", ["no", "yes", "no", "yes"]),
        ("y_score", [0.1, 0.2, 0.3, 0.4]),
        ("sample_weight", [0.5, 0.5, 0.5, 0.5]),
    ],
    ids=["labels", "bool labels", "text labels", "scores", "weights"],
)
def test_a_null_is_refused_unless_its_row_is_dropped(argument, values, library, device):
    arguments = {"y_true": LABELS, "y_score": SCORES, argument: COLUMNS[library]([*values, None])}
    arguments["pos_label"] = "yes" if "yes" in values else None
    with refuses(argument, 1):
        roc_auc_score(**arguments, device=device)
    assert roc_auc_score(**arguments, mask=[1, 1, 1, 1, 0], device=device) == 0.75


@pytest.mark.parametrize(
    "make",
    [
        lambda data: np.array(data, object),
        lambda data: need("pandas").Series(data, dtype="Int64"),
        COLUMNS["polars"],
        COLUMNS["arrow"],
    ],
    ids=["object array", "pandas", "polars", "arrow"],
)
def test_a_dropped_null_does_not_round_large_integers(make, device):
    large = make([2**53, 2**53 + 1, None])
    with refuses("y_score", "float64", 2**53 + 1):
        roc_auc_score([0, 1, 0], large, mask=[1, 1, 0], device=device)
    result = gpuauc.grouped_roc_auc([0, 1, 0], [1, 2, 3], large, mask=[1, 1, 0], device=device)
    assert result.groups.tolist() == [2**53, 2**53 + 1]


def test_a_list_of_64_bit_hashes_is_not_rounded(device):
    hashes = [5, 2**63 + 1, 2**63 + 2]  # NumPy alone would make these floats
    result = gpuauc.grouped_roc_auc([0, 0, 1], [1, 2, 3], hashes, device=device)
    assert result.groups.tolist() == hashes
    with refuses("y_score", "uint64"):
        roc_auc_score([0, 0, 1], hashes, device=device)
    assert roc_auc_score([0, 1, 1], [0.5, 1e17, 1e300], device=device) == 1


def test_nan_in_a_list_of_strings_is_missing_and_not_the_word(device):
    labels = ["yes", np.nan, "yes", np.nan]
    with refuses("y_true", "missing", 2):
        roc_auc_score(labels, [1, 2, 3, 4], device=device)
    with refuses("groups", "missing", 2):
        gpuauc.grouped_roc_auc([0, 1, 0, 1], [1, 2, 3, 4], labels, device=device)


def test_a_numeric_ignore_index_in_a_list_of_strings(device):
    labels = ["no", "yes", "no", "yes", -100]
    assert roc_auc_score(labels, SCORES, pos_label="yes", ignore_index=-100, device=device) == 0.75


@pytest.mark.parametrize("library", ["tuple", "pandas", "polars", "arrow"])
def test_decimals_are_read_unless_that_would_tie_them(library, device):
    scores = COLUMNS[library]([Decimal(digits) for digits in ("0.1", "0.2", "0.3", "0.4")])
    assert roc_auc_score([0, 1, 0, 1], scores, device=device) == 0.75
    close = COLUMNS[library]([Decimal(f"0.1{'0' * 20}{last}") for last in (1, 2)])
    with refuses("y_score", "float64"):
        roc_auc_score([0, 1], close, device=device)


def test_other_sequences(device):
    assert roc_auc_score(array.array("b", [0, 1, 0, 1]), range(4), device=device) == 0.75


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32", "float64"])
def test_a_tensor_that_requires_grad(dtype, device):
    torch = need("torch")
    logits = torch.tensor([[0, 6.5], [0, 7], [0, 7.5], [0, 8]], dtype=getattr(torch, dtype))
    scores = (logits.requires_grad_() * 2)[:, 1]
    assert roc_auc_score(torch.tensor([0, 1, 0, 1]), scores, device=device) == 0.75
    assert gpuauc.roc_curve([0, 1, 0, 1], scores, device=device)[2][1:].tolist() == [16, 15, 14, 13]


@pytest.mark.parametrize("library", ["torch", "jax"])
def test_bfloat16_labels_scores_and_weights(library, device):
    def convert(values):
        if library == "torch":
            return need("torch").tensor(values).bfloat16()
        return jax_on_host(np.array(values)).astype("bfloat16")

    labels, scores, weights = map(convert, ([0, 1, 0, 1], [-2, -1, 3, 4], [1, 3, 1, 1]))
    assert_close(roc_auc_score(labels, scores, sample_weight=weights, device=device), 5 / 8)


@pytest.mark.parametrize(
    ("library", "column"), [("pandas", "Series"), ("polars", "Series"), ("pyarrow", "array")]
)
def test_a_column_of_lists_is_a_matrix(library, column, device):
    rows = getattr(need(library), column)([[3.0, 4.0, 0.0], [2.0, 5.0, 0.0], [2.0, -5.0, 1.0]])
    options = {"multi_class": "ovr", "softmax": True, "average": None, "device": device}
    assert_close(roc_auc_score([0, 1, 2], rows, **options), [0.5, 1, 1])
