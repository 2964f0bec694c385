"""The command's numbers, text, pictures and exit statuses."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gpuauc
from tests.arrays import CHECKOUT
from tests.cli.files import EXAMPLE, write, write_columns, write_parquet

MODELS = "--label label --score logistic --score trees"
LOGITS = [[3, 4, 0], [2, 5, 0], [2, -5, 1]]  # AUCs 1, 1, 1 as given; 0.5, 1, 1 after softmax


def python(*arguments, **keywords):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], cwd=CHECKOUT, text=True, **keywords
    )


def per_class(model):
    return {entry["label"]: entry["roc_auc"] for entry in model["classes"]}


def test_real_models(report, device):
    metrics = pytest.importorskip("sklearn.metrics")
    y, *scores = np.loadtxt(EXAMPLE, delimiter=",", skiprows=1, unpack=True)
    result = report(f"{MODELS} --fpr 0.05 --fpr 0.2 --device {device}", EXAMPLE)
    assert (result["n_pos"], result["n_neg"]) == (578, 9517)
    for model, s in zip(result["models"].values(), scores, strict=True):
        assert model["roc_auc"] == pytest.approx(metrics.roc_auc_score(y, s))
        assert model["average_precision"] == pytest.approx(metrics.average_precision_score(y, s))
        interval = gpuauc.confidence_interval(y, s)
        assert model["roc_auc_interval"] == pytest.approx([interval.low, interval.high])
        fpr, tpr, _ = metrics.roc_curve(y, s)
        assert model["eer"]["rate"] == pytest.approx(np.interp(1, fpr + tpr, fpr))
        assert [point.get("max_fpr") for point in model["operating_points"]] == [0.05, 0.2, None]
        for point in model["operating_points"]:
            chosen = y[s >= point["threshold"]]
            assert (point["tp"], point["fp"]) == (chosen.sum(), (1 - chosen).sum())
    [comparison] = result["comparisons"]
    assert (comparison["a"], comparison["b"]) == ("trees", "logistic")
    assert comparison["difference"] == pytest.approx(0.0622196, abs=1e-6)
    assert comparison["pvalue"] == pytest.approx(gpuauc.compare(y, *scores).pvalue, abs=0, rel=1e-6)


def test_the_manual_shows_the_real_report(run):
    result = run(MODELS, EXAMPLE)
    assert (result.status, result.err) == (0, "")
    assert f"```text\n{result.out}```" in (CHECKOUT / "docs" / "command.md").read_text()


def test_weights_groups_and_clusters_reach_the_library(report, run):
    rng = np.random.default_rng(0)
    y, g, c = rng.integers(2, size=400), np.arange(400) // 40, np.arange(400) // 8
    a, b, w = y + rng.normal(size=400), y + rng.normal(size=400), rng.random(400)
    write_parquet("p.parquet", y=y, a=a, b=b, w=w, g=g, c=[f"doc {i}" for i in c])
    line = "p.parquet --label y --score a --score b --weight w --group g --cluster c"
    result = report(line)
    model = result["models"]["a"]
    interval = gpuauc.confidence_interval(y, a, sample_weight=w, clusters=c)
    grouped = gpuauc.grouped_roc_auc(y, a, g, sample_weight=w)
    comparison = gpuauc.compare(y, b, a, sample_weight=w, clusters=c)
    assert model["roc_auc"] == pytest.approx(interval.estimate)
    assert model["roc_auc_interval"] == pytest.approx([interval.low, interval.high])
    assert model["groups"]["mean_roc_auc"] == pytest.approx(grouped.mean())
    assert result["comparisons"][0]["pvalue"] == pytest.approx(comparison.pvalue)
    for key, weight in ("mean_roc_auc", "uniform"), ("mean_roc_auc_by_rows", "rows"):
        mean, low, high, _ = grouped.confidence_interval(weight)
        assert model["groups"][f"{key}_interval"] == pytest.approx([low, high])
        assert f"{mean:.4f}  {low:.4f} to {high:.4f}" in run(line).out


@pytest.mark.parametrize("links", ["by user", "in a chain"])
def test_groups_that_share_clusters_count_once(report, links):
    rng = np.random.default_rng(0)
    y, user = rng.integers(2, size=800), np.arange(800) // 40
    a = y + rng.normal(size=800)
    write_parquet("once.parquet", y=y, a=a, g=user)
    copy = np.arange(6).repeat(800)
    y, a, user = (np.tile(column, 6) for column in (y, a, user))
    clusters = user if links == "by user" else 10 * user + copy + y
    write_parquet("copied.parquet", y=y, a=a, g=rng.permutation(120)[6 * user + copy], c=clusters)
    once, copied = (
        report(f"{line} --label y --score a --group g")["models"]["a"]["groups"]
        for line in ("once.parquet", "copied.parquet --cluster c")
    )
    assert copied["mean_roc_auc_interval"] == pytest.approx(once["mean_roc_auc_interval"], abs=1e-3)


def test_three_models_get_holms_correction(report, run):
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    write_parquet("p.parquet", y=y, a=rng.normal(y), b=rng.normal(1.4 * y), c=rng.normal(2 * y))
    line = "p.parquet --label y --score a --score b --score c"
    near, far = report(line)["comparisons"]
    assert (near["holm_pvalue"], far["holm_pvalue"]) == (near["pvalue"], 2 * far["pvalue"])
    text = run(line).out
    assert "p (Holm)" in text
    assert f"{far['holm_pvalue']:.2g}" in text


def test_multiclass_intervals_and_comparisons(report, run):
    rng = np.random.default_rng(0)
    y, w, c = rng.integers(3, size=200), rng.random(200), np.arange(200) // 4
    a, b = rng.normal(np.eye(4)[y], size=(2, 200, 4))  # the fourth class is absent
    write_parquet("p.parquet", y=y, a=a.tolist(), b=b.tolist(), w=w, c=c)
    line = "p.parquet --label y --class-scores a --class-scores b --weight w --cluster c"
    line += " --softmax --skip-absent"
    options = {"softmax": True, "labels": range(4), "undefined": "skip"}
    options |= {"sample_weight": w, "clusters": c}
    result, interval = report(line), gpuauc.confidence_interval(y, a, **options)
    assert result["models"]["a"]["roc_auc_interval"] == pytest.approx(interval[1:3])
    comparison = gpuauc.compare(y, b, a, **options)
    assert result["comparisons"][0]["pvalue"] == pytest.approx(comparison.pvalue)
    assert f"{comparison.low:+.4f} to {comparison.high:+.4f}" in run(line).out


def test_slices(report, run):
    rng = np.random.default_rng(0)
    y, place = rng.integers(2, size=400), rng.choice(["SE", "DE", "AT"], size=400)
    s, w, c = y + rng.normal(size=400), rng.integers(3, size=400), np.arange(400) // 8
    y[place == "AT"] = 0
    write_parquet("p.parquet", y=y, s=s, w=w, c=c, place=place)
    line = "p.parquet --label y --score s --weight w --cluster c --slice place"
    one_class, *others = report(line)["models"]["s"]["slices"]
    assert (one_class["value"], one_class["n_pos"], one_class["roc_auc"]) == ("AT", 0, None)
    for entry, value in zip(others, ["DE", "SE"], strict=True):
        rows = (place == value) & (w > 0)
        found = gpuauc.confidence_interval(
            y[rows], s[rows], sample_weight=w[rows], clusters=c[rows]
        )
        assert (entry["value"], entry["n_rows"]) == (value, rows.sum())
        assert [entry["roc_auc"], *entry["roc_auc_interval"]] == pytest.approx(
            [found.estimate, found.low, found.high]
        )
        assert f"{found.estimate:.4f}  {found.low:.4f} to {found.high:.4f}" in run(line).out


def test_a_slice_within_one_cluster_has_no_interval(report):
    write_columns("p.csv", y=[0, 1] * 4, s=range(8), site=list("aaaabbbb"))
    slices = report("p.csv --label y --score s --cluster site --slice site")["models"]["s"][
        "slices"
    ]
    assert [(entry["roc_auc"], entry["roc_auc_interval"]) for entry in slices] == [(0.75, None)] * 2


def test_too_many_slices(refusal):
    write_columns("p.csv", y=[0, 1] * 501, s=range(1002))
    assert "--group" in refusal("p.csv --label y --score s --slice s")


def test_a_zero_weight_drops_the_row(report, refusal):
    write_columns("p.csv", y=[0, 1, 1], s=[2, 3, 1], w=[1, 1, 0], none=[0, 0, 0])
    result = report("p.csv --label y --score s --weight w")
    assert (result["n_pos"], result["n_neg"], result["models"]["s"]["roc_auc"]) == (1, 1, 1)
    assert "is zero" in refusal("p.csv --label y --score s --weight none")


def test_findings_are_shown(report, run):
    line = "--label label --score trees --pos-label 0"
    findings = report(line, EXAMPLE)["models"]["trees"]["findings"]
    [message] = [finding["message"] for finding in findings if finding["code"] == "inverted"]
    assert message in run(line, EXAMPLE).out


def test_fail_under_applies_to_every_model(run):
    assert run(f"{MODELS} --fail-under 0.67", EXAMPLE).status == 0
    result = run(f"{MODELS} --fail-under 0.7", EXAMPLE)
    assert result.status == 1
    assert "0.7371" in result.out
    assert "'logistic'" in result.err
    assert "'trees'" not in result.err


@pytest.mark.parametrize("label", [0, 1])
def test_one_class_is_undefined(report, run, label):
    write_columns("p.csv", y=[label] * 3, a=[1, 2, 3], b=[3, 1, 2], g=[1, 1, 2])
    line = "p.csv --label y --score a --score b --group g"
    assert run(f"{line} --fail-under 0.5").status == 1
    result = report(line, status=2)
    assert result["models"]["a"]["roc_auc"] is None
    assert result["models"]["a"]["roc_auc_interval"] is None
    assert result["comparisons"][0]["pvalue"] is None
    pytest.importorskip("matplotlib")
    text = run(f"{line} --plot p.png --log-fpr")
    assert (text.status, "undefined" in text.out, "one class" in text.err) == (2, True, True)


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.jsonl"])
@pytest.mark.parametrize("scores", ["--class-scores a,b,c", "--class-scores z", "--score z"])
def test_multiclass(report, refusal, name, scores):
    a, b, c = np.transpose(LOGITS)
    write_columns(name, y=[0, 1, 2], a=a, b=b, c=c, z=LOGITS)
    line = f"{name} --label y {scores}"
    assert "--softmax" in refusal(line)
    [model] = report(f"{line} --softmax")["models"].values()
    assert list(per_class(model).values()) == [0.5, 1, 1]
    assert model["roc_auc"] == pytest.approx(2.5 / 3)
    [model] = report(f"{line} --no-softmax")["models"].values()
    assert list(per_class(model).values()) == [1, 1, 1]


def test_two_logits_as_numpy_prints_them(report):
    write("p.csv", "y,z\n0,[ 9.  8.]\n1,[-1.  3.]\n0,[0. 5.]\n1,[0. 7.]\n")
    assert report("p.csv --label y --score z --softmax")["models"]["z"]["roc_auc"] == 0.75


def test_classes_are_matched_by_name_and_never_guessed(report, refusal):
    write("p.csv", "y,dog,cat,p1,p2\ncat,.1,.9,.1,.9\ndog,.8,.2,.8,.2\n")
    [model] = report("p.csv --label y --class-scores dog,cat")["models"].values()
    assert per_class(model) == {"dog": 1, "cat": 1}
    line = "p.csv --label y --class-scores p1,p2"
    assert "--classes" in refusal(line)
    assert report(f"{line} --classes dog,cat")["models"]["p1,p2"]["roc_auc"] == 1
    assert report(f"{line} --classes cat,dog")["models"]["p1,p2"]["roc_auc"] == 0
    assert "2 different labels" in refusal(f"{line} --classes cat,cat")


def test_an_absent_class(report, run):
    write_columns("p.jsonl", y=[0, 1], z=[[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])
    line = "p.jsonl --label y --class-scores z"
    model = report(line, status=2)["models"]["z"]
    assert (model["roc_auc"], per_class(model)) == (None, {0: 1, 1: 1, 2: None})
    assert "--skip-absent" in run(line).err
    assert "micro" not in run(line).out + run(line).err
    skipped = report(f"{line} --skip-absent")
    assert skipped["models"]["z"]["roc_auc"] == 1
    assert "--skip-absent" not in str(skipped["warnings"])


@pytest.mark.parametrize("columns", ["p0,p1", "p1,p0 --classes 1,0"])
def test_two_classes_are_averaged_like_more(report, columns):
    p0 = np.array([0.9, 0.8, 0.7, 0.6, 0.4])
    write_parquet("p.parquet", y=[0, 0, 0, 1, 0], p0=p0, p1=1 - p0)
    [model] = report(f"p.parquet --label y --class-scores {columns}")["models"].values()
    assert model["average_precision"] == pytest.approx((0.95 + 0.5) / 2)


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.jsonl"])
def test_bad_lists(report, refusal, name):
    line = f"{name} --label y --class-scores z --no-softmax"
    write_columns(name, y=[0, 1, 2, 0], z=[*LOGITS, [1, 2]])
    assert "data row 4, column 'z'" in refusal(f"{line} --drop-missing")
    write_columns(name, y=[0, 1, 0, 1, 2], z=[None, [1, None, 2], *LOGITS])
    result = report(f"{line} --drop-missing")
    assert (result["n_missing"], result["models"]["z"]["roc_auc"]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "signature"), [("p.png", b"\x89PNG"), ("p.SVG", b"<?xml"), ("p.pdf", b"%PDF")]
)
def test_plot(run, name, signature):
    pytest.importorskip("matplotlib")
    assert run(f"{MODELS} --plot {name} --log-fpr", EXAMPLE).status == 0
    assert Path(name).read_bytes().startswith(signature)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--label label", "--score"),
        (f"{MODELS} --fpr 5", "between 0 and 1"),
        (f"{MODELS} --fail-under nan", "between 0 and 1"),
        (f"{MODELS} --plot p.bmp", ".svg"),
        (f"{MODELS} --plot nowhere/p.png", "no folder"),
        (f"{MODELS} --log-fpr", "needs --plot"),
        (f"{MODELS} --softmax", "does not apply"),
        (f"{MODELS} --device tpu", "cuda"),
        (f"{MODELS} --encoding klingon", "unknown encoding"),
        (f"{MODELS} --class-scores logistic,trees", "same number of classes"),
        ("--label label --class-scores logistic,trees --fpr 0.1", "does not apply"),
    ],
)
def test_bad_usage(refusal, options, message):
    assert message in refusal(options, EXAMPLE)


@pytest.mark.parametrize(("module", "extra"), [("duckdb", "[cli"), ("matplotlib", "plot]")])
def test_a_missing_extra_is_named(refusal, monkeypatch, module, extra):
    monkeypatch.setitem(sys.modules, module, None)
    assert extra in refusal(f"{MODELS} --plot p.png", EXAMPLE)


def test_info(run):
    result = run("--info")
    assert result.status == 0
    assert gpuauc.gpu_status().description in result.out


@pytest.mark.parametrize(
    ("option", "expected"), [("--help", "--fail-under"), ("--version", gpuauc.__version__)]
)
def test_help_loads_no_extra(option, expected):
    result = python("-X", "importtime", "-m", "gpuauc", option, capture_output=True, check=True)
    assert expected in result.stdout
    loaded = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "gpuauc.cli" in loaded
    assert not loaded & {"duckdb", "pyarrow", "rich", "matplotlib", "cupy"}


@pytest.mark.usefixtures("run")
def test_progress_goes_to_a_terminal():
    screen, terminal = pytest.importorskip("pty").openpty()
    environment = os.environ | {"TERM": "xterm"}
    command = ["-m", "gpuauc", EXAMPLE, *MODELS.split(), "--json"]
    result = python(*command, stdout=subprocess.PIPE, stderr=terminal, env=environment, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"Evaluating" in shown.read(2**16)
    assert result.stdout.startswith("{")
