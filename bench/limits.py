"""Figures with a ceiling of their own and no peer, such as memory and start-up time."""

import math
import os
import statistics
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from unittest import mock

import numpy as np

import gpuauc
from bench import questions as ask
from bench import reference
from bench.problems import binary, identities, multiclass
from bench.runner import check, sample
from bench.workloads import BFLOAT16, LOGITS, WEIGHTED, K, M, users_in_batches


@dataclass(frozen=True)
class Limit:
    name: str
    measure: Callable  # machine -> a number
    limit: float
    unit: str


def _traced(question, problem):
    call = question.prepare(problem)
    call()  # compiles kernels and starts threads
    peak, held, result = problem.machine.traced(call)
    check(question.read(result), reference.ANSWERS[question.task](problem))
    return peak, held


def _bytes_a_row(make, rows, machine):
    problem = make(machine, machine.scaled(rows))
    return _traced(ask.ROC_AUC, problem)[0] / len(problem.labels)


def _bytes_held(machine):
    return _traced(ask.ROC_AUC, binary(machine, machine.scaled(100 * M)))[1]


def _share_of_matrix(machine):
    problem = multiclass(machine, machine.scaled(50 * K), machine.scaled(K, least=10))
    return _traced(ask.ONE_VS_REST, problem)[0] / problem.scores.nbytes


def _slowdown_a_row(machine):
    def seconds_a_row(rows):
        problem = binary(machine, machine.scaled(rows))
        call = ask.ROC_AUC.prepare(problem)
        check(call(), reference.roc_auc(problem))
        return statistics.median(sample(machine, [call])) / len(problem.labels)

    return seconds_a_row(100 * M) / seconds_a_row(10 * M)


def _ten_models_over_one(machine):
    problem = binary(machine, machine.scaled(M))
    labels, scores = problem.native(problem.labels), problem.native(problem.scores)
    rng = np.random.default_rng(0)
    models = {
        name: scores + rng.normal(0, name / 100, len(scores)).astype("f4") for name in range(10)
    }
    one, ten = (
        ask.INTERVAL.prepare(problem),
        partial(gpuauc.compare_models, labels, models, device="cpu"),
    )
    check(next(each.estimate for each in ten() if each.name == 0), reference.roc_auc(problem))
    return _time_ratio(machine, ten, one)


def _default_over_textbook(make, options, machine):
    default = ask.INTERVAL.prepare(make(machine, machine.scaled(100 * K)))
    textbook = partial(default, **options)
    return _time_ratio(machine, partial(textbook, method="auto"), textbook)


def _time_ratio(machine, call, baseline):
    return statistics.median(sample(machine, [call])) / statistics.median(
        sample(machine, [baseline])
    )


def _switches(call):
    """Voluntary context switches during a call that is told of 16 cores: mostly GIL hand-offs."""
    import resource

    with mock.patch.object(os, "sched_getaffinity", return_value=range(16), create=True):
        call()  # starts the threads
        before = resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw
        call()
        return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw - before


def _switches_a_million(question, make, machine):
    problem = make(machine, machine.scaled(10 * M))
    return _switches(question.prepare(problem)) * M / len(problem.labels)


def _switches_a_resample(machine):
    call = ask.BOOTSTRAP.prepare(binary(machine, machine.scaled(M)))
    return _switches(partial(call, n_resamples=200)) / 200


def _bootstrap_growth(machine):
    problem = binary(machine, machine.scaled(100 * K))
    call = ask.BOOTSTRAP.prepare(problem)
    few = _traced(ask.BOOTSTRAP, problem)[0]
    return machine.traced(partial(call, n_resamples=4 * problem.resamples))[0] / few


def _filled(problem, **options):
    return ask.UPDATES.prepare(problem, **options)()


def _state_a_row(machine):
    problem = binary(machine, machine.scaled(10 * M))
    accumulator = _filled(problem)
    size = accumulator.nbytes
    check(accumulator.roc_auc(), reference.roc_auc(problem))
    return max(size, accumulator.nbytes) / len(problem.labels)


def _grouped_state_a_row(machine):
    problem = users_in_batches(machine, machine.scaled(10 * M))
    accumulator = ask.grouped_updates(problem)()
    size = accumulator.nbytes
    check(accumulator.grouped_roc_auc().values, reference.grouped(problem))
    return max(size, accumulator.nbytes) / len(problem.labels)


def _long_stream(machine, passes):
    """Peak and state bytes. Repeating every row equally leaves the AUC as it was."""
    problem = BFLOAT16(machine, machine.scaled(10 * M), batch_size=machine.scaled(M))
    batches = problem.batches(problem.labels, problem.scores)

    def stream():
        accumulator = gpuauc.Accumulator(device=machine.device)
        for labels, scores in batches * passes:
            accumulator.update(labels, scores)
        return accumulator

    peak, _, accumulator = machine.traced(stream)
    check(accumulator.roc_auc(), reference.roc_auc(problem))
    return peak, accumulator.nbytes


def _bounds_apart(machine):
    problem = binary(machine, machine.scaled(100 * M), batch_size=M)
    accumulator = _filled(problem, max_bytes=8 * M)
    low, high = accumulator.roc_auc_bounds()
    check(reference.roc_auc(problem), reference.Roughly((low + high) / 2, (high - low) / 2 + 1e-12))
    if accumulator.nbytes > 8 * M:
        raise RuntimeError(f"the state has grown to {accumulator.nbytes} bytes")
    return high - low


def _evaluation_a_row(machine, *, streamed):
    """The peak of an evaluation and its questions, beside the arrays or the accumulator's rows."""
    problem = binary(machine, machine.scaled(10 * M), positive=0.01, batch_size=100 * K)
    arguments = problem.arguments()

    def ask_all():
        source = _filled(problem) if streamed else None
        result = source.evaluate() if source else gpuauc.evaluate(**arguments)
        result.average_precision(), result.at_fpr(0.01), result.at_threshold(0.5), result.eer()
        result.best_threshold(), result.min_dcf(), result.brier_score(), result.diagnose()
        result.confidence_interval(), result.roc_curve(max_points=4000)
        return result.roc_auc(), source.nbytes if source else 0

    peak, _, (area, state_bytes) = machine.traced(ask_all)
    check(area, reference.roc_auc(problem))
    return (peak - state_bytes) / len(problem.labels)


def _pairs(machine, rows, width):
    """A problem with too many pairs for the reference, and a call that is checked on a sample."""
    problem = identities(machine, machine.scaled(rows), machine.scaled(width, least=16))
    sampled = reference.all_pairs(problem, problem.labels < 400)
    call = ask.ALL_PAIRS.prepare(problem)
    return problem, lambda: check(call(), reference.Roughly(sampled, 0.005))


def _pairs_over_products(machine):
    problem, call = _pairs(machine, 20 * K, 512)
    embeddings = problem.scores.numpy()
    size = len(embeddings)
    buffer = np.empty(512 * size, np.float32)

    def multiply():
        """The upper triangle, in strips."""
        for start in range(0, size, 512):
            rows, columns = embeddings[start : start + 512], embeddings[start:]
            out = buffer[: len(rows) * len(columns)].reshape(len(rows), -1)
            np.matmul(rows, columns.T, out=out)

    return statistics.median(machine.timed(call)[0] / machine.timed(multiply)[0] for _ in range(3))


def _pairs_megabytes(machine):
    return machine.traced(_pairs(machine, 20 * K, 512)[1])[0] / 1e6


@cache
def _many_pairs(machine):
    """For 20 billion pairs, once: the time a pair over that of 50 million, and the peak in GB."""
    (small, call_small), (large, call_large) = (_pairs(machine, n, 128) for n in (10 * K, 200 * K))
    usual = statistics.median(sample(machine, [call_small])) / math.comb(len(small.labels), 2)
    peak, _, (seconds, _) = machine.traced(partial(machine.timed, call_large))
    return seconds / math.comb(len(large.labels), 2) / usual, peak / 1e9


IMPORT = """
import sys, time, numpy
before, start = set(sys.modules), time.perf_counter()
import gpuauc
seconds = time.perf_counter() - start
new = {name.partition(".")[0] for name in set(sys.modules) - before}
extra = new - sys.stdlib_module_names - {"gpuauc", "numpy"}
sys.exit(f"import gpuauc loaded {extra}") if extra else print(seconds)
"""


def _import_time(machine):
    return 1e3 * statistics.median(float(ask.run_python("-c", IMPORT)) for _ in range(3))


def _help_time(machine):
    return statistics.median(sample(machine, [partial(ask.run_python, "-m", "gpuauc", "--help")]))


# A child inherits its parent's peak, so the command's parent must be a small process.
PEAK_MEMORY = """
import resource, subprocess, sys
if status := subprocess.call([sys.executable, *sys.argv[1:]]):
    sys.exit(status)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print("", peak * (1 if sys.platform == "darwin" else 1024))
"""


def _command_peak(problem):
    report, peak = ask.run_python("-c", PEAK_MEMORY, *ask.command_line(problem)).rsplit(maxsplit=1)
    check(ask.COMMAND.read(report), reference.both_areas(problem))
    return int(peak)


def _command_memory(machine):
    return _command_peak(binary(machine, machine.scaled(100 * M))) / 1e9


def _command_memory_over_lists(machine):
    rows = machine.scaled(50 * K)
    problem = multiclass(machine, rows, min(K, rows // 5), as_lists=True)
    return _command_peak(problem) / problem.scores.nbytes


CPU = [
    Limit("memory: roc_auc float32, 10M", partial(_bytes_a_row, binary, 10 * M), 6, "bytes a row"),
    Limit("memory: roc_auc logits, 10M", partial(_bytes_a_row, LOGITS, 10 * M), 6, "bytes a row"),
    Limit("memory: one-vs-rest, 50k x 1k", _share_of_matrix, 0.25, "of the matrix"),
    Limit("memory: bootstrap, 4k over 1k resamples", _bootstrap_growth, 1.1, "times"),
    Limit("memory: Accumulator float32 state, 10M", _state_a_row, 5, "bytes a row"),
    Limit("memory: Accumulator 100k groups state, 10M", _grouped_state_a_row, 14, "bytes a row"),
    Limit("memory: Accumulator bfloat16 state, 1000M", lambda m: _long_stream(m, 100)[1], 2e6, "B"),
    Limit(
        "memory: Accumulator bfloat16, 1000M over 100M",
        lambda machine: _long_stream(machine, 100)[0] / _long_stream(machine, 10)[0],
        1.1,
        "times",
    ),
    Limit("memory: command Parquet, 100M", _command_memory, 4, "GB"),
    *(
        Limit(f"memory: {name} 1% positive, 10M", measure, 8, "bytes a row")
        for name, measure in [
            ("evaluate", partial(_evaluation_a_row, streamed=False)),
            ("Accumulator.evaluate", partial(_evaluation_a_row, streamed=True)),
        ]
    ),
    Limit("memory: evaluate_pairs, 20k x 512", _pairs_megabytes, 300, "MB"),
    Limit("time: evaluate_pairs over products, 20k x 512", _pairs_over_products, 1.7, "times"),
    Limit("memory: evaluate_pairs, 200k x 128", lambda m: _many_pairs(m)[1], 1, "GB"),
    Limit("scaling: time a pair, 200k over 10k", lambda m: _many_pairs(m)[0], 1.3, "times"),
    Limit("memory: command list column, 50k x 1k", _command_memory_over_lists, 3, "times its size"),
    Limit("bounds: Accumulator in 8 MB, 100M", _bounds_apart, 1e-4, "apart"),
    Limit("scaling: time a row, 100M over 10M", _slowdown_a_row, 1.5, "times"),
    *(
        Limit(f"switches: {name}, 10M", partial(_switches_a_million, *case), 60, "a million rows")
        for name, *case in [
            ("roc_auc", ask.ROC_AUC, binary),
            ("average_precision", ask.AVERAGE_PRECISION, binary),
            ("roc_auc weighted", ask.ROC_AUC, WEIGHTED),
        ]
    ),
    Limit("switches: bootstrap, 1M", _switches_a_resample, 30, "a resample"),
    Limit("intervals: compare_models of ten over one, 1M", _ten_models_over_one, 15, "times"),
    *(
        Limit(
            f"intervals: default over {name}, 100k",
            partial(_default_over_textbook, *case),
            1.1,
            "times",
        )
        for name, *case in [
            ("DeLong", binary, {"method": "delong"}),
            ("DeLong, weighted", WEIGHTED, {"method": "delong"}),
            (
                "bootstrap, TPR",
                binary,
                {"method": "bootstrap", "metric": "tpr_at_fpr", "max_fpr": 0.01},
            ),
        ]
    ),
    Limit("start-up: import after NumPy", _import_time, 50, "ms"),
    Limit("start-up: command --help", _help_time, 0.3, "s"),
]
CUDA = [
    Limit(
        "memory: roc_auc float32, 100M", partial(_bytes_a_row, binary, 100 * M), 9, "bytes a row"
    ),
    Limit("memory: roc_auc logits, 100M", partial(_bytes_a_row, LOGITS, 100 * M), 9, "bytes a row"),
    Limit("memory: held after the call, 100M", _bytes_held, 0, "B"),
]
