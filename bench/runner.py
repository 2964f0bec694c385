"""Check and time one workload: the product, then each peer, then the floors."""

import contextlib
import gc
import itertools
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import traceback
import warnings
from pathlib import Path

import torch

from bench import ROOT, reference
from bench.peers import PEERS, own_cpu_path
from bench.peers.adapting import UnsupportedError
from bench.peers.tensors import floors

PEER_TOLERANCE = 1e-3  # generous, so that only a real fault disqualifies a peer


class WrongAnswerError(Exception):
    pass


def check(answer, expected, tolerance=1e-11, strict=True):
    if isinstance(expected, reference.Roughly):
        expected, tolerance = expected.values, expected.tolerance
    if (error := reference.error(answer, expected, strict)) > tolerance:
        raise WrongAnswerError(f"off by {error:.3g}")


def sample(machine, calls, to_beat=math.inf, first=None):
    """Seconds for repeated calls, taken from ``calls`` in rotation.

    A call that is slow, or well behind ``to_beat``, is not repeated. ``first`` is the time of a
    call already made.
    """
    # On a GPU the first calls fill memory pools, and TorchScript compiles during the second.
    warm_up, least, patience = (3, 5, 0.05) if machine.has_gpu else (0, 3, 0.3)
    patience *= min(machine.scale, 1)
    rotation = itertools.cycle(calls[1:] + calls[:1])
    times = [machine.timed(calls[0])[0] if first is None else first]
    spent = 0.0
    while True:
        if len(times) > warm_up:
            best = min(times) if len(times) < warm_up + least else 0
            if best > 2 or best > max(0.3, 1.25 * to_beat):
                return times[warm_up:]
            if len(times) >= warm_up + least and spent >= patience:
                return times[warm_up:]
        times.append(machine.timed(next(rotation))[0])
        spent += times[-1] * (len(times) > warm_up)


@contextlib.contextmanager
def recording_failure(record):
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as failure:  # a panic in a Rust peer is not an Exception
        reason = f"{type(failure).__name__}: {' '.join(str(failure).split())[:300]}"
        if isinstance(failure, UnsupportedError):
            record["skipped"] = str(failure)
        elif isinstance(failure, WrongAnswerError):
            record["wrong"] = str(failure)
        else:
            record["error"] = reason
            record["traceback"] = traceback.format_exc(-6).replace(f"{ROOT}{os.sep}", "")


def _problems(workload, machine):
    """Small input comes in several versions, so that no cache or branch predictor learns it."""
    rows, *columns = workload.shape
    rows = machine.scaled(rows)
    if machine.scale < 1:
        columns = [max(3, min(round(c * machine.scale**0.5), rows // 5)) for c in columns]
    fitting = min(16, 16_000_000 // math.prod([rows, *columns])) * min(machine.scale, 1)
    torch.manual_seed(0)
    versions = 1 if workload.question.task == "file" else max(1, int(fitting))
    return [workload.make(machine, rows, *columns) for _ in range(versions)]


def _contest(machine, prepared, verify, to_beat=math.inf):
    calls, readers = zip(*prepared, strict=True)
    first, result = machine.timed(calls[0])
    verify(readers[0](result))
    del result
    times = sample(machine, calls, to_beat, first)
    return {"seconds": statistics.median(times), "runs": len(times)}


def _entrants(workload, machine, wanted):
    question = workload.question
    return [
        peer
        for peer in [*PEERS, own_cpu_path(question)]
        if machine.device in peer.devices
        and question.task in peer.tasks
        and (not peer.on_request if workload.peers is None else peer.name in workload.peers)
        and (wanted is None or peer.name in wanted)
    ]


def _time_peers(row, peers, task, problems, expected):
    machine = problems[0].machine
    for peer in peers:
        record = row["peers"][peer.name] = {}
        machine.release()
        with recording_failure(record), warnings.catch_warnings(action="ignore"):
            if not peer.installed:
                raise UnsupportedError("not installed")
            record |= _contest(
                machine,
                [peer.prepare(task, problem) for problem in problems],
                lambda answer: check(answer, expected, PEER_TOLERANCE, strict=False),
                row["peer_seconds"] or math.inf,
            )
            if record["seconds"] < (row["peer_seconds"] or math.inf):
                row.update(fastest_peer=peer.name, peer_seconds=record["seconds"])


def _time_all(row, workload, machine, peers):
    question, problems = workload.question, _problems(workload, machine)
    row["shape"] = list(problems[0].scores.shape)
    expected = reference.ANSWERS[question.task](problems[0])
    own = question.expect(problems[0]) if question.expect else expected
    machine.release()
    with recording_failure(row):
        prepared = [(question.prepare(problem), question.read) for problem in problems]
        row |= _contest(machine, prepared, lambda answer: check(answer, own, workload.tolerance))
    _time_peers(row, peers, question.task, problems, expected)
    machine.release()
    bounds = [floors(problem) for problem in problems]
    for name in bounds[0]:
        times = sample(machine, [each[name] for each in bounds])
        row["floors"][name] = statistics.median(times)


def _in_own_process(workload, machine, wanted):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "row.json")
        command = [sys.executable, "-m", "bench", "--suite", "sweep", "--json", str(path)]
        command += ["--only", workload.name, "--rows", str(workload.shape[0])]
        command += ["--scale", str(machine.scale)]
        if wanted is not None:
            command += ["--peers", *wanted] if wanted else ["--no-peers"]
        environment = os.environ | workload.environment
        subprocess.run(command, cwd=ROOT, env=environment, stdout=subprocess.DEVNULL, check=False)
        return json.loads(path.read_text())["rows"][0]


def run_workload(workload, machine, wanted=None):
    """One row of results. ``wanted`` names the peers to time; None means all."""
    row = {"workload": workload.name}
    row |= dict.fromkeys(["seconds", "fastest_peer", "peer_seconds", "ratio"])
    row |= {"target": workload.target, "met": None, "peers": {}, "floors": {}}
    if workload.max_seconds:
        row["max_seconds"] = workload.max_seconds
    with recording_failure(row):
        if not workload.environment.items() <= os.environ.items():
            return _in_own_process(workload, machine, wanted)
        _time_all(row, workload, machine, _entrants(workload, machine, wanted))
    if row["seconds"] and row["peer_seconds"]:
        row["ratio"] = row["peer_seconds"] / row["seconds"]
        if workload.target:
            in_time = row["seconds"] <= (workload.max_seconds or math.inf)
            row["met"] = row["ratio"] >= workload.target and in_time
    gc.collect()
    return row


def run_limit(limit, machine):
    row = {"workload": limit.name, "value": None, "limit": limit.limit, "unit": limit.unit}
    row["met"] = None
    with recording_failure(row):
        machine.release()
        torch.manual_seed(0)
        row["value"] = limit.measure(machine)
        row["met"] = row["value"] <= limit.limit
    return row
