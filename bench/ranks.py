"""Time ``distributed.roc_auc(acc)`` against ``gather(acc).roc_auc()``, on gloo.

torchrun --standalone --nproc-per-node 2 -m bench.ranks [part of a case's name]
"""

import sys
import time
from typing import NamedTuple

import numpy as np
import torch.distributed as dist

import gpuauc
from gpuauc import distributed

REPEATS = 5


class Case(NamedTuple):
    name: str
    n_rows: int  # over all ranks
    options: dict
    keywords: dict


def classes(count, **options):
    return {"num_classes": count, "softmax": False, **options}


CASES = [
    Case("1,000 classes", 10_000, classes(1000), {}),
    Case("1,000 classes, softmax", 10_000, classes(1000, softmax=True), {}),
    Case("1,000 classes, micro", 10_000, classes(1000), {"average": "micro"}),
    Case("1,000 classes, one-vs-one", 10_000, classes(1000), {"multi_class": "ovo"}),
    Case("1,000 classes, max_bytes", 10_000, classes(1000, max_bytes=8_000_000), {}),
    Case("100 labels", 50_000, {"num_labels": 100}, {}),
    Case("10 classes", 1_000_000, classes(10), {}),
    Case("3 classes", 1_000_000, classes(3), {}),
    Case("3 classes, few rows", 1000, classes(3), {}),
    Case("3 classes, few rows, micro", 1000, classes(3), {"average": "micro"}),
    Case("3 classes, 2 MB, micro", 130_000, classes(3), {"average": "micro"}),
    Case("3 classes, 5 MB, micro", 320_000, classes(3), {"average": "micro"}),
    Case("binary", 10_000_000, {}, {}),
    Case("binary, 2 MB", 500_000, {}, {}),
    Case("binary, 5 MB", 1_250_000, {}, {}),
    Case("binary, few rows", 1000, {}, {}),
]


def shard(case):
    rng, n_rows = np.random.default_rng(dist.get_rank()), case.n_rows // dist.get_world_size()
    n_classes = case.options.get("num_classes")
    width = n_classes or case.options.get("num_labels")
    scores = rng.standard_normal((n_rows, width) if width else n_rows, np.float32)
    labels = rng.permutation(n_rows) % n_classes if n_classes else rng.random(scores.shape) < 0.3
    accumulator = gpuauc.Accumulator(**case.options)
    accumulator.update(labels, scores)
    return accumulator


def by_exchange(accumulator, keywords):
    return distributed.roc_auc(accumulator, **keywords)


def by_gathering(accumulator, keywords):
    return distributed.gather(accumulator).roc_auc(**keywords)


def seconds(method, *arguments):
    """Until the slowest rank has its answer."""
    dist.barrier()
    start = time.perf_counter()
    method(*arguments)
    dist.barrier()
    return time.perf_counter() - start


def main(wanted=""):
    dist.init_process_group("gloo")
    for case in (case for case in CASES if wanted in case.name):
        arguments = shard(case), case.keywords
        times = [
            [seconds(method, *arguments) for method in (by_exchange, by_gathering)]
            for _ in range(REPEATS)
        ]
        exchange, gather = 1000 * np.min(times, axis=0)
        if dist.get_rank() == 0:
            print(
                f"{case.name:26} {case.n_rows:>10,} rows  exchange {exchange:7.1f} ms  "
                f"gather {gather:7.1f} ms  {gather / exchange:.2f}x"
            )
    dist.destroy_process_group()


if __name__ == "__main__":
    main(*sys.argv[1:])
