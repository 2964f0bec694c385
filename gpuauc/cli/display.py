"""Print the report, for people or as JSON."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from gpuauc.cli.errors import printable
from gpuauc.cli.report import Report

MAX_LISTED_CLASSES = 20


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """A status line that shows only on a terminal, and is gone afterwards."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    with Console(stderr=True).status("Reading") as status:
        yield lambda doing: status.update(Text(printable(doing)))


def print_json(report: Report) -> None:
    print(json.dumps(strict(report), indent=2, allow_nan=False), flush=True)


def strict(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if isinstance(value, dict):
        return {key: strict(item) for key, item in value.items()}
    if isinstance(value, list):
        return [strict(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_text(report: Report) -> None:
    console = Console(soft_wrap=True)
    blocks = [overview(report), areas(report), comparisons(report), groups(report), slices(report)]
    blocks += [operating_points(report), *classes(report), notes(report)]
    with console.capture() as captured:  # on a broken pipe, Rich itself would exit with 1
        console.print(Text("\n\n").join(block for block in blocks if block))
    print(captured.get(), end="", flush=True)


def overview(report: Report) -> Text:
    parts = [f"{report['n_rows']:,} rows"]
    if "n_classes" in report:
        parts.append(f" in {report['n_classes']:,} classes; areas are one-vs-rest macro averages.")
    else:
        parts.append(f": {report['n_pos']:,} positive, {report['n_neg']:,} negative")
        parts.append(f" (prevalence {100 * report['prevalence']:.3g}%).")
    if report["weighted"]:
        parts.append(" The figures below are weighted.")
    if report["n_ignored"]:
        parts.append(f"\nRows skipped for their label: {report['n_ignored']:,}.")
    if report["n_missing"]:
        parts.append(f"\nRows dropped for a missing value: {report['n_missing']:,}.")
    return Text("".join(parts))


def areas(report: Report) -> Text:
    rows = [
        [
            name,
            area(model["roc_auc"]),
            interval(model["roc_auc_interval"]),
            area(model["average_precision"]),
            rate(model["eer"]["rate"]) if model.get("eer") else "",
        ]
        for name, model in report["models"].items()
    ]
    headings = ["Model", "ROC AUC", interval_heading(report), "Average precision"]
    return table([*headings, "Equal error rate"], rows)


def comparisons(report: Report) -> Text:
    rows = [
        [
            f"{c['a']} - {c['b']}",
            area(c["difference"], "+"),
            interval([c["low"], c["high"]], "+"),
            pvalue(c["holm_pvalue"]),
        ]
        for c in report["comparisons"]
    ]
    p_heading = "p (Holm)" if len(rows) > 1 else "p"
    return table(["Paired comparison", "ROC AUC", interval_heading(report), p_heading], rows)


def groups(report: Report) -> Text:
    rows = [
        [
            name,
            area(g["mean_roc_auc"]),
            interval(g["mean_roc_auc_interval"]),
            area(g["mean_roc_auc_by_rows"]),
            interval(g["mean_roc_auc_by_rows_interval"]),
            f"{g['n_groups']:,}",
            f"{g['n_undefined']:,}",
        ]
        for name, model in report["models"].items()
        if (g := model.get("groups"))
    ]
    means = ["Mean ROC AUC", interval_heading(report), "By rows", interval_heading(report)]
    return table(["Within groups", *means, "Groups", "With one class"], rows)


def slices(report: Report) -> Text:
    rows = [
        [
            name if entry is model["slices"][0] else "",
            entry["value"],
            f"{entry['n_rows']:,}",
            f"{entry['n_pos']:,}",
            area(entry["roc_auc"]),
            interval(entry["roc_auc_interval"]),
        ]
        for name, model in report["models"].items()
        for entry in model.get("slices", [])
    ]
    headings = ["Model", "Slice", "Rows", "Positive", "ROC AUC", interval_heading(report)]
    return table(headings, rows, left=2)


def operating_points(report: Report) -> Text:
    rows = [
        [
            name if point is model["operating_points"][0] else "",
            f"FPR <= {point['max_fpr']:g}" if "max_fpr" in point else "best F1",
            area(point["tpr"]),
            rate(point["fpr"]),
            area(point["precision"]),
            repr(point["threshold"]),  # in full: a rounded one would select other rows
        ]
        for name, model in report["models"].items()
        for point in model.get("operating_points", [])
    ]
    return table(["Model", "Operating point", "TPR", "FPR", "Precision", "Score >="], rows, left=2)


def classes(report: Report) -> Iterator[Text]:
    for name, model in report["models"].items():
        shown = model.get("classes", [])
        heading = "Class"
        if len(shown) > MAX_LISTED_CLASSES:
            defined = [c for c in shown if not math.isnan(c["roc_auc"])]
            shown = sorted(defined, key=lambda c: c["roc_auc"])[:MAX_LISTED_CLASSES]
            heading = "Hardest classes"
        if len(report["models"]) > 1:
            heading += f" for {name}"
        rows = [
            [str(c["label"]), f"{c['n_rows']:,}", area(c["roc_auc"]), area(c["average_precision"])]
            for c in shown
        ]
        yield table([heading, "Rows", "ROC AUC", "Average precision"], rows)


def notes(report: Report) -> Text:
    found = [(name, f["message"]) for name, m in report["models"].items() for f in m["findings"]]
    found += [("warning", message) for message in report["warnings"]]
    return Text("\n").join(
        Text.assemble((f"{printable(subject)}: ", "bold yellow"), printable(message))
        for subject, message in found
    )


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], left: int = 1) -> Text:
    """Aligned columns that, unlike a Rich table, never cut a number or a name to fit."""
    lines = [[printable(cell) for cell in row] for row in (headings, *rows)]
    texts = [Text(style="" if i else "bold") for i in range(len(lines))]
    for position, column in enumerate(zip(*lines, strict=True)):
        if any(column[1:]):
            width = max(map(cell_len, column))
            for text, cell in zip(texts, column, strict=True):
                gap = " " * (width - cell_len(cell))
                text.append("  " * bool(position) + (cell + gap if position < left else gap + cell))
    return Text("\n").join(texts) if len(lines) > 1 else Text()


def area(value: float, sign: str = "") -> str:
    return "undefined" if math.isnan(value) else f"{value:{sign}.4f}"


def rate(value: float) -> str:
    return f"{value:.2e}" if 0 < value < 0.001 else area(value)


def interval(ends: Sequence[float] | None, sign: str = "") -> str:
    if ends is None or math.isnan(ends[0]):
        return ""
    return f"{area(ends[0], sign)} to {area(ends[1], sign)}"


def interval_heading(report: Report) -> str:
    return f"{report['confidence_level']:.0%} interval"


def pvalue(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return "< 1e-300" if value < 1e-300 else f"{value:.2g}"
