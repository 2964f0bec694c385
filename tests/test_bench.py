"""The benchmark runs, checks answers and survives failures. No test here asserts a time."""

import json
import sys
from dataclasses import replace

import pytest

pytest.importorskip("torch")

import gpuauc
from bench import gpu_check, peers, questions, report, runner
from bench.__main__ import main
from bench.machine import Machine
from bench.workloads import Workload

# Rows that start a process are slow at any scale, and the command has tests of its own.
SLOW = ("command", "one thread", "AVX-512", "start-up")
SMALL = Workload("small", (1000,), questions.ROC_AUC, target=1e-9)
TINY = Machine("cpu", scale=0.001)


@pytest.fixture
def run(backend_name, device, tmp_path, capsys):
    def run(*arguments):
        arguments = [*arguments, "--device", device, "--scale", "0.00002"]
        arguments += ["--emulated"] * (backend_name == "emulated")
        main([*arguments, "--list"])
        names = [n for n in capsys.readouterr().out.splitlines() if not any(s in n for s in SLOW)]
        status = main([*arguments, "--json", str(tmp_path / "results.json"), "--only", *names])
        results = json.loads((tmp_path / "results.json").read_text())
        rows = results["rows"] + results["limits"]
        assert {row["workload"]: report.failure(row) for row in rows} == dict.fromkeys(names)
        assert status == 0
        return results

    return run


def test_every_target_is_measured_and_no_peer_is_misused(run, backend_name):
    results = run()
    assert results["commit"]
    assert results["hardware"].startswith("emulated") == (backend_name == "emulated")
    for row in results["rows"]:
        assert not {name: why for name, p in row["peers"].items() if (why := report.failure(p))}
        timed = {name: peer["seconds"] for name, peer in row["peers"].items() if "seconds" in peer}
        if timed:
            assert row["peer_seconds"] == timed[row["fastest_peer"]] == min(timed.values())
            assert row["ratio"] == row["peer_seconds"] / row["seconds"]


def test_sweep(run):
    pytest.importorskip("pandas")
    pytest.importorskip("torchmetrics")
    run("--suite", "sweep", "--rows", "1e8", "--no-peers")


def test_crossover(run, device):
    if device == "cpu":
        pytest.skip("it compares two devices")
    results = run("--suite", "crossover", "--rows", "1e8")
    assert {row["fastest_peer"] for row in results["rows"]} == {"gpuauc cpu"}


def test_a_slightly_wrong_answer_gets_no_time(monkeypatch, capsys):
    right = gpuauc.roc_auc_score
    monkeypatch.setattr(gpuauc, "roc_auc_score", lambda **arguments: right(**arguments) + 1e-9)
    assert main(["--scale", "0.0001", "--no-peers", "--only", "roc_auc float64", "roc_curve"]) == 1
    failed, reason, next_row = capsys.readouterr().out.splitlines()[2:5]
    assert failed.split()[3] == "-"
    assert "FAILED: wrong answer, off by 1e-09" in reason
    assert next_row.startswith("roc_curve")


def test_only_peers_that_answer_rightly_count(monkeypatch):
    def peer(name, prepare, module="numpy"):
        return peers.Peer(name, module, prepare, ("roc_auc",))

    def rounded(task, problem):
        call = questions.ROC_AUC.prepare(problem)
        return call, lambda value: round(value, 6)

    entrants = [
        peer("guess", lambda task, problem: (lambda: 0.5, float)),
        peer("broken", lambda task, problem: (lambda: 1 / 0, float)),
        peer("absent", rounded, module="no_such_module"),
        peer("rounded", rounded),
    ]
    monkeypatch.setattr(runner, "PEERS", entrants)
    row = runner.run_workload(SMALL, TINY)
    assert (row["fastest_peer"], row["met"]) == ("rounded", True)
    assert "wrong" in row["peers"]["guess"]
    assert "ZeroDivisionError" in row["peers"]["broken"]["error"]
    assert row["peers"]["absent"] == {"skipped": "not installed"}
    assert runner.run_workload(replace(SMALL, target=1e9), TINY)["met"] is False
    assert runner.run_workload(replace(SMALL, max_seconds=1e-12), TINY)["met"] is False


def test_the_manuals_tables_give_figures_and_no_targets():
    row = {"workload": "small", "seconds": 2e-5, "fastest_peer": "other", "peer_seconds": 1e-5}
    limit = {"workload": "memory", "value": 4.5, "unit": "GB", "limit": 3, "met": False}
    results = {"rows": [row | {"ratio": 0.5, "target": 7, "met": False}], "limits": [limit]}
    lines = "\n".join(report.markdown(results)).splitlines()
    assert lines[2] == "| small | 20 µs | other | 10 µs | 0.50x |"
    assert lines[-1] == "| memory | 4.5 GB |"


def test_commit_without_git(monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("GPUAUC_COMMIT", "abc123")
    assert report.commit() == "abc123"


def test_gpu_check_goes_on_after_a_step_fails_or_hangs(monkeypatch, tmp_path, capsys):
    steps = [
        gpu_check.Step("suite", [sys.executable, "-c", "raise SystemExit('3 failed')"]),
        gpu_check.Step("memcheck", [str(tmp_path / "no-such-program")]),
        gpu_check.Step("huge", [sys.executable, "-c", "import time; time.sleep(600)"]),
        gpu_check.Step("bench", [sys.executable, "-c", "print('all met')"]),
    ]
    monkeypatch.setattr(gpu_check, "_steps", lambda out, emulated: steps)
    monkeypatch.setitem(gpu_check.SECONDS, "huge", 0.2)
    assert gpu_check.main(["--out", str(tmp_path)]) == 1
    summary = (tmp_path / "summary.txt").read_text()
    assert capsys.readouterr().out.endswith(summary)
    statuses = [line.split()[1] for line in summary.splitlines()]
    assert statuses == ["FAILED", "FAILED", "TIMED", "passed"]


def test_gpu_check_fits_in_eight_minutes():
    longest = (max(gpu_check.SECONDS[name] for name in stage) for stage in gpu_check.STAGES)
    assert sum(seconds + gpu_check.GRACE_SECONDS + 1 for seconds in longest) < 8 * 60
