"""List the CUDA kernels whose source is not the one that last ran on a GPU.

Each file's hash covers common.cuh too, which is compiled before it. It does not cover the formulas
that are traced into a kernel, or the Python that launches it.
"""

import argparse
import hashlib
import json
import re
from pathlib import Path

from bench import ROOT

FOLDER = ROOT / "gpuauc" / "_backends" / "cuda" / "kernels"
RESULTS = ROOT / "bench" / "results" / "cuda.json"
KERNEL_NAME = re.compile(r"__global__ void (?:__launch_bounds__\(.*?\) )?(\w+)\(")


def hashes(folder=FOLDER):
    """The SHA-256 of each source file, by name."""
    common = (folder / "common.cuh").read_text("utf-8")
    return {
        path.name: hashlib.sha256((common + path.read_text("utf-8")).encode()).hexdigest()
        for path in sorted(folder.glob("*.cu*"))
        if path.name != "common.cuh"
    }


def differences(recorded, folder=FOLDER):
    """For each file that differs from the ``recorded`` hashes: "new" or "changed"."""
    return {
        name: "changed" if name in recorded else "new"
        for name, digest in hashes(folder).items()
        if recorded.get(name) != digest
    }


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="python -m bench.kernel_hashes", description=__doc__)
    parser.add_argument("results", nargs="?", type=Path, default=RESULTS, help="a GPU's cuda.json")
    path = parser.parse_args(arguments).results
    results = json.loads(path.read_text())
    if "kernels" not in results:
        parser.error(f"{path} has no hashes. Give the results of a run on a GPU.")
    found = differences(results["kernels"])
    print(f"Against commit {results['commit'][:7]} on {results['hardware']}:")
    for name, status in found.items():
        kernels = KERNEL_NAME.findall((FOLDER / name).read_text("utf-8"))
        print(f"{name:14}{status:9}{', '.join(kernels) or '(a header)'}")
    print(f"{len(found)} of {len(hashes())} files differ.")


if __name__ == "__main__":
    main()
