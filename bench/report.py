"""Results as text. ``python -m bench.report FILE`` prints saved ones as the manual's tables."""

import contextlib
import itertools
import json
import os
import platform
import subprocess
import sys
from importlib import metadata
from pathlib import Path

from bench import ROOT

PACKAGES = [
    "numpy",
    "torch",
    "cupy-cuda12x",
    "cupy-cuda13x",
    "scikit-learn",
    "scors",
    "rapidstats",
    "polars",
    "polars-ds",
    "torcheval",
    "torchmetrics",
    "xgboost",
    "xgboost-cpu",
    "xgboost-cu13",
    "MLstatkit",
    "pyaupro",
    "ADEval",
    "pandas",
    "duckdb",
]

HEADER = (
    f"{'workload':46}{'gpuauc':>9}{'floor':>9}{'peer':>9} {'fastest peer':19}{'ratio':>7} target"
)


def commit():
    """Git's word, or ``GPUAUC_COMMIT`` in a copy of the tree that has no repository."""
    with contextlib.suppress(OSError, subprocess.CalledProcessError):
        command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
        described = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
        return described.stdout.strip()
    return os.environ.get("GPUAUC_COMMIT", "unknown")


def versions():
    found = {"python": platform.python_version()}
    for name in PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found


def failure(record):
    """Why a row or a peer has no figure, if it should have one."""
    return f"wrong answer, {record['wrong']}" if "wrong" in record else record.get("error")


def duration(seconds):
    if seconds is None:
        return "-"
    for unit, name in [(1, "s"), (1e-3, "ms")]:
        if seconds >= 0.9995 * unit:
            return f"{seconds / unit:.3g} {name}"
    return f"{seconds * 1e6:.3g} us"


def line(row):
    if "limit" in row:
        value = "-" if row["value"] is None else f"{row['value']:.3g}"
        text = f"{row['workload']:46}{value:>9} {row['unit']}, at most {row['limit']:g}"
    else:
        times = [row["seconds"], next(iter(row["floors"].values()), None), row["peer_seconds"]]
        ratio = "-" if row["ratio"] is None else f"{row['ratio']:.1f}x"
        text = f"{row['workload']:46}{''.join(f'{duration(time):>9}' for time in times)}"
        text += f" {row['fastest_peer'] or '-':19}{ratio:>7} "
        text += f"{row['target']:g}x" if row["target"] else "-"
        text += f", {duration(row['max_seconds'])}" if "max_seconds" in row else ""
    text += " MISSED" if row["met"] is False else ""
    for name, record in [("FAILED", row), *row.get("peers", {}).items()]:
        text += f"\n    {name}: {failure(record)[:120]}" if failure(record) else ""
    return text


def worst_first(rows):
    return sorted(rows, key=lambda row: (not failure(row), row["ratio"] or float("inf")))


def crossovers(rows):
    """For each workload, the size from which the GPU always wins."""
    for title, series in itertools.groupby(rows, lambda row: row["workload"].split(", ")[0]):
        wins = list(itertools.takewhile(lambda row: (row["ratio"] or 0) > 1, [*series][::-1]))
        yield f"cuda wins from {wins[-1]['workload']}" if wins else f"cpu wins at the top: {title}"


def verdict(rows):
    met, missed = ([row["met"] for row in rows].count(value) for value in (True, False))
    return f"{met} targets met, {missed} missed, {sum(bool(failure(row)) for row in rows)} failed"


def markdown(results):
    """What was measured, for users. Targets are the project's own business, and stay out."""
    yield "| Workload | gpuauc | Fastest peer | Its time | Ratio |"
    yield "| --- | ---: | --- | ---: | ---: |"
    for row in results["rows"]:
        times = row["seconds"], row["peer_seconds"]
        ours, theirs = (duration(time).replace("us", "µs") for time in times)
        ratio = (
            "-" if row["ratio"] is None else f"{row['ratio']:.{1 if row['ratio'] >= 3 else 2}f}x"
        )
        yield f"| {row['workload']} | {ours} | {row['fastest_peer'] or '-'} | {theirs} | {ratio} |"
    if results["limits"]:
        yield "\n| Measure | Value |\n| --- | ---: |"
    for row in results["limits"]:
        value = "-" if row["value"] is None else f"{row['value']:.3g} {row['unit']}"
        yield f"| {row['workload']} | {value} |"


if __name__ == "__main__":
    print(*markdown(json.loads(Path(sys.argv[1]).read_text())), sep="\n")
