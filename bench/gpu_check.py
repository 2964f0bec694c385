"""Run the tests, the sanitizers and the benchmark on a GPU, in under eight minutes.

It needs no network and installs nothing. A step that fails or runs out of time does not stop the
others. Each leaves a log in the output folder, beside cuda.json and summary.txt.
"""

import argparse
import contextlib
import importlib.util
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from bench import ROOT

# Steps of one stage share the card. A sanitizer crawls beside the suite's many processes, the huge
# tests need all the memory, and timings need quiet.
STAGES = [["suite"], ["memcheck", "racecheck"], ["huge"], ["bench"]]
SECONDS = {"suite": 185, "memcheck": 80, "racecheck": 80, "huge": 35, "bench": 140}
GRACE_SECONDS = 8  # after an interrupt, for pytest to report what it has
HUGE_TESTS = "tests/cuda/test_huge.py"


@dataclass
class Step:
    name: str
    command: list | None  # None: it cannot be rehearsed
    environment: dict = field(default_factory=dict)


def _steps(out, emulated):
    pytest = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-rfE", "-p", "no:cacheprovider"]
    testing = {
        "GPUAUC_TEST_BACKENDS": "emulated" if emulated else "cuda",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    few_threads = {"OMP_NUM_THREADS": "2"}
    suite = [*pytest, f"--ignore={HUGE_TESTS}", "--durations=8"]
    workers = min(12, (os.cpu_count() or 1) - 2)
    if workers > 1 and importlib.util.find_spec("xdist"):
        suite += ["-n", str(workers), "--dist", "worksteal"]

    script = [sys.executable, "-m", "bench.sanitize"]
    sanitizer = shutil.which("compute-sanitizer") or "/usr/local/cuda/bin/compute-sanitizer"
    watch = [sanitizer, "--error-exitcode", "9", "--print-limit", "20", "--tool"]
    # Libraries probe the driver with calls that may fail, and their races are not ours.
    memcheck = [*watch, "memcheck", "--report-api-errors", "no", *script]
    not_ours = ["--kernel-name-exclude", "kns=3cub", "--kernel-name-exclude", "kns=cupy_"]
    racecheck = [*watch, "racecheck", *not_ours, *script]

    results = out / ("emulated.json" if emulated else "cuda.json")
    bench = [sys.executable, "-m", "bench", "--device", "cuda", "--json", str(results)]
    huge = [*pytest, "--durations=8", HUGE_TESTS]
    if emulated:
        suite += ["-k", "hard_cases"]
        bench += ["--emulated", "--scale", "0.0002"]
        memcheck, racecheck, huge = [*script, "--emulated"], None, None
    return [
        Step("suite", suite, testing | few_threads),
        Step("memcheck", memcheck, few_threads),
        Step("racecheck", racecheck, few_threads),
        Step("huge", huge, testing),
        Step("bench", bench),
    ]


def _stop(process):
    """Interrupt a step, then kill whatever is left of its process group."""
    for number in (signal.SIGINT, signal.SIGKILL):
        with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
            os.killpg(process.pid, number)
            process.wait(GRACE_SECONDS if number == signal.SIGINT else 1)


def run_step(step, out, seconds):
    """The step's status, the seconds that it took, and the lines that it printed."""
    if step.command is None:
        return "skipped", 0.0, ["needs a GPU"]
    path, start = out / f"{step.name}.log", time.perf_counter()
    environment = os.environ | {"PYTHONUNBUFFERED": "1"} | step.environment
    with path.open("w") as log:
        try:
            process = subprocess.Popen(
                step.command,
                cwd=ROOT,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                process_group=0,
            )
            status = "FAILED" if process.wait(seconds) else "passed"
        except OSError as error:
            status = "FAILED"
            print(error, file=log)
        except subprocess.TimeoutExpired:
            status = "TIMED OUT"
            _stop(process)
    lines = [line for line in path.read_text(errors="replace").splitlines() if line.strip()]
    return status, time.perf_counter() - start, lines or ["no output"]


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.gpu_check", description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu_check", metavar="DIR")
    parser.add_argument("--steps", nargs="+", choices=SECONDS, default=list(SECONDS))
    parser.add_argument("--seconds", type=float, help=f"each step's limit, in place of {SECONDS}")
    parser.add_argument("--emulated", action="store_true", help="a short rehearsal with no GPU")
    options = parser.parse_args(arguments)
    out = options.out.resolve()
    out.mkdir(parents=True, exist_ok=True)

    steps = [step for step in _steps(out, options.emulated) if step.name in options.steps]
    table = ["EMULATED: nothing here ran on a GPU"] if options.emulated else []
    failed = False
    for stage in STAGES:
        with ThreadPoolExecutor() as pool:
            running = {
                step.name: pool.submit(run_step, step, out, options.seconds or SECONDS[step.name])
                for step in steps
                if step.name in stage
            }
        for name, future in running.items():
            status, seconds, lines = future.result()
            went_wrong = status not in ("passed", "skipped")
            if went_wrong or name == "bench":
                shown = (line[:140] for line in lines[-40 if name == "bench" else -12 :])
                print(f"--- {name}", *shown, sep="\n", flush=True)
            failed |= went_wrong
            table.append(f"{name:10}{status:10}{seconds:4.0f} s  {lines[-1].strip('= ')[:90]}")
            (out / "summary.txt").write_text("\n".join(table) + "\n")
    print("---", *table, sep="\n")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
