"""Check each answer, then time gpuauc, the peers that are installed and a floor.

The exit status is 1 if gpuauc fails or answers wrongly. A missed target is only reported.
"""

import argparse
import compileall
import fnmatch
import gc
import json
import sys
import time
from pathlib import Path

import torch

from bench import ROOT, kernel_hashes, limits, report, workloads
from bench.machine import Machine
from bench.peers import PEERS
from bench.runner import run_limit, run_workload
from bench.workloads import K, M

SIZES = {
    "sweep": [K, 100 * K, M],
    "crossover": [10 * K, 30 * K, 100 * K, 300 * K, M, 3 * M, 10 * M, 100 * M],
}


def _parser():
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add(
        "--suite",
        choices=["targets", "sweep", "crossover"],
        default="targets",
        help="the stated targets; untuned input and interfaces; host input on the GPU and the CPU",
    )
    add("--json", type=Path, metavar="FILE", help="write the results here after each row")
    add("--only", nargs="+", default=[""], metavar="PATTERN", help="part of a name; * is wild")
    add("--rows", nargs="+", type=float, metavar="N", help="sizes for a sweep or crossover, as 1e6")
    add("--scale", type=float, default=1.0, metavar="F", help="multiply every size by this")
    names = [peer.name for peer in PEERS] + ["gpuauc cpu"]
    add("--peers", nargs="+", choices=names, metavar="NAME", help=f"only these of {names}")
    add("--no-peers", dest="peers", action="store_const", const=[])
    add("--emulated", action="store_true", help="rehearse --device cuda with no GPU")
    add("--list", action="store_true", help="print the names and stop")
    return parser


def _select(options, machine):
    sizes = [int(rows) for rows in options.rows or SIZES.get(options.suite, [])]
    if options.suite == "sweep":
        items = workloads.sweep(options.device, sizes)
    elif options.suite == "crossover":
        items = workloads.crossover(sizes)
    elif options.device == "cuda":
        # Emulated memory is the host's, so it says nothing about these limits.
        items = (limits.CUDA if machine.has_gpu else []) + workloads.cuda_targets()
    else:
        items = workloads.cpu_targets() + limits.CPU
    patterns = [f"*{pattern.lower()}*" for pattern in options.only]
    return [item for item in items if any(fnmatch.fnmatch(item.name.lower(), p) for p in patterns)]


def _run(items, machine, options):
    results = {
        "hardware": machine.describe(),
        "commit": report.commit(),
        "device": "emulated" if machine.emulated else machine.device,
        "suite": options.suite,
        "scale": machine.scale,
        "versions": report.versions(),
        **({"kernels": kernel_hashes.hashes()} if machine.has_gpu else {}),
        "rows": [],
        "limits": [],
    }
    print(f"{results['hardware']}; scale {machine.scale:g}\n{report.HEADER}", flush=True)
    for item in items:
        start = time.perf_counter()
        if isinstance(item, limits.Limit):
            results["limits"].append(row := run_limit(item, machine))
        else:
            results["rows"].append(row := run_workload(item, machine, options.peers))
        row["took"] = round(time.perf_counter() - start, 1)
        # A sweep's table comes at the end, in order, so its progress stays out of the way.
        print(report.line(row), file=sys.stderr if options.suite == "sweep" else None, flush=True)
        if options.json:
            options.json.parent.mkdir(parents=True, exist_ok=True)
            options.json.write_text(json.dumps(results, indent=1) + "\n")
        gc.freeze()  # later collections need not walk the peers' modules again
    gc.unfreeze()
    return results["rows"] + results["limits"]


def main(arguments=None):
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.device == "cpu" and (options.emulated or options.suite == "crossover"):
        parser.error("--emulated and --suite crossover need --device cuda")
    machine = Machine(options.device, options.scale, options.emulated)
    if not (items := _select(options, machine)):
        parser.error(f"no workload matches {options.only}; --list shows them")
    if options.list:
        print(*(item.name for item in items), sep="\n")
        return 0
    if machine.emulated:
        from tests import emulation

        emulation.install()
    elif machine.has_gpu and not torch.cuda.is_available():
        parser.error("PyTorch sees no GPU; --emulated rehearses without one")
    # As pip does, so that start-up times hold even where Python is told to write no bytecode.
    compileall.compile_dir(ROOT / "gpuauc", quiet=2)
    rows = _run(items, machine, options)
    if options.suite == "sweep":
        print(*map(report.line, report.worst_first(rows)), sep="\n")
    elif options.suite == "crossover":
        print(*report.crossovers(rows), sep="\n")
    print(report.verdict(rows))
    return int(any(map(report.failure, rows)))


if __name__ == "__main__":
    sys.exit(main())
