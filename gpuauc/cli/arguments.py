"""The command's options. Nothing slow is imported here, so ``--help`` is instant."""

import argparse
import codecs
from argparse import BooleanOptionalAction
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import gpuauc
from gpuauc.cli.errors import InputError, listing

DEFAULT_FPR_LIMITS = (0.01, 0.1)
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
BINARY_OPTIONS = "pos-label positives group slice fpr"
MULTICLASS_OPTIONS = "classes softmax skip-absent"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message} (see gpuauc --help)")


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = build_parser()
    options = parser.parse_intermixed_args(argv)
    if options.info:
        return options
    if options.log_fpr and not options.plot:
        parser.error("--log-fpr needs --plot")
    if (options.labels_from is None) != (options.key is None):
        parser.error("--labels-from and --key go together")
    if options.labels_from == "-" and "-" in options.files:
        parser.error("standard input can hold the predictions or the labels, but not both")
    options.bare_lists = bool(options.positives and not options.models)
    if options.positives or options.negatives:
        read_by_class(parser, options)
    elif not (options.files and options.label is not None and options.models):
        parser.error("give a FILE, --label and at least one --score or --class-scores")
    options.models = dict(options.models)
    for model, names in options.models.items():
        if len(set(names)) < len(names):
            parser.error(f"--class-scores {model} names a column twice")
    return options


def read_by_class(parser: Parser, options: argparse.Namespace) -> None:
    """Turn ``--positives`` and ``--negatives`` into files, and a bare list into column 1."""
    if not (options.positives and options.negatives):
        parser.error("--positives and --negatives go together")
    labelling = (options.label, options.labels_from, options.pos_label, *options.ignore_label)
    if options.files or any(option is not None for option in labelling):
        parser.error("--positives and --negatives take the place of FILE and the label options")
    options.files = options.positives + options.negatives
    if options.bare_lists:
        options.models = [("score", ["1"])]


def count_classes(options: argparse.Namespace, counts: set[int]) -> int | None:
    """From each model's scores a row, the number of classes, or None if there is one score."""
    if len(counts) > 1:
        raise InputError("every --score and --class-scores must have the same number of classes")
    if (count := counts.pop()) == 1:
        kind, unused = "one score a row", MULTICLASS_OPTIONS
    else:
        kind, unused = "multi-class scores", BINARY_OPTIONS
    for option in unused.split():
        if getattr(options, option.replace("-", "_")) is not None:
            raise InputError(f"--{option} does not apply to {kind}")
    return None if count == 1 else count


def build_parser() -> Parser:
    parser = Parser(
        prog="gpuauc",
        usage="gpuauc FILE... --label COL --score COL [--score COL ...] [options]",
        description="Exact ROC AUC, average precision and model comparison for prediction files.",
        epilog="Exit status: 0 success; 1 an AUC does not reach --fail-under; "
        "2 bad usage or input, or an undefined AUC.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add(
        "files",
        nargs="*",
        metavar="FILE",
        help="CSV, TSV or JSON, gzipped or not; Parquet; .npz; a glob; - for standard input",
    )
    add("--device", default="auto", help="auto (the default), cpu, cuda or cuda:N")
    add("--info", action="store_true", help="say whether the GPU is usable, and exit")
    add("--version", action="version", version=f"gpuauc {gpuauc.__version__}")

    add = parser.add_argument_group("columns").add_argument
    add("--label", metavar="COL", help="the true class")
    add(
        "--score",
        metavar="COL",
        dest="models",
        action="append",
        type=lambda name: (name, [name]),
        help="a model's scores; repeat it to compare other models with the first",
    )
    add("--weight", metavar="COL", help="sample weights")
    add("--group", metavar="COL", help="also average the AUC within groups, such as users")
    add("--cluster", metavar="COL", help="rows that are not independent, for honest intervals")
    add("--slice", metavar="COL", help="also report each value's AUC, such as each country's")

    add = parser.add_argument_group("labels outside the file").add_argument
    add("--labels-from", metavar="FILE", help="the file that has the --label column")
    add("--key", metavar="COL", action="append", help="what matches their rows; repeatable")
    for kind in "positives", "negatives":
        add(f"--{kind}", metavar="FILE", nargs="+", action="extend", help=f"the {kind}' scores")

    add = parser.add_argument_group("rows").add_argument
    add("--pos-label", metavar="LABEL", help="the positive class (default: 1, true or yes)")
    add(
        "--ignore-label",
        metavar="LABEL",
        action="append",
        default=[],
        help="skip rows with this label, such as -100; repeatable",
    )
    add("--drop-missing", action="store_true", help="skip and count rows with a missing value")

    add = parser.add_argument_group("multi-class").add_argument
    add(
        "--class-scores",
        metavar="A,B,C",
        dest="models",
        action="append",
        type=lambda names: (names, names.split(",")),
        help="a column for each class, or one column of lists",
    )
    add(
        "--classes",
        metavar="A,B,C",
        type=lambda labels: labels.split(","),
        help="the label of each score (default: 0, 1, 2, ... or the columns' names)",
    )
    add(
        "--softmax",
        action=BooleanOptionalAction,
        help="rank logits by their softmax, or as given (default: expect probabilities)",
    )
    add(
        "--skip-absent",
        action="store_true",
        default=None,
        help="average over the classes that occur",
    )

    add = parser.add_argument_group("text files").add_argument
    add("--header", action=BooleanOptionalAction, help="without one, columns are 1, 2, 3, ...")
    add("--separator", metavar="CHAR", type=character, help=r"such as ';' or \t (default: detect)")
    add("--decimal-comma", action="store_true", help="numbers are written like 0,5")
    add("--quotes", action=BooleanOptionalAction, help='whether " encloses cells')
    add("--na", choices=["name", "missing"], help="what NA is as a group, cluster or slice")
    add("--encoding", metavar="NAME", type=encoding, default="utf-8", help="default: utf-8")

    add = parser.add_argument_group("output").add_argument
    add(
        "--fpr",
        metavar="RATE",
        action="append",
        type=fraction,
        help="report the best threshold within this false positive rate; repeatable "
        f"(default: {listing(DEFAULT_FPR_LIMITS)})",
    )
    add("--plot", metavar="FILE", type=plot_path, help="draw the curves as PNG, SVG or PDF")
    add("--log-fpr", action="store_true", help="use a logarithmic FPR axis in the plot")
    add("--json", action="store_true", help="print JSON and nothing else")
    add("--fail-under", metavar="AUC", type=fraction, help="exit with 1 if any AUC is lower")
    return parser


def fraction(text: str) -> float:
    value = float(text)
    if not 0 <= value <= 1:
        raise argparse.ArgumentTypeError(f"{text} is not between 0 and 1")
    return value


def character(text: str) -> str:
    text = text.replace(r"\t", "\t")
    if len(text) != 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not one character")
    return text


def encoding(name: str) -> str:
    try:
        "x".encode(name)  # also refuses codecs that are not for text
    except LookupError:
        raise argparse.ArgumentTypeError(f"unknown encoding {name!r}") from None
    return codecs.lookup(name).name


def plot_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() not in PLOT_SUFFIXES:
        raise argparse.ArgumentTypeError(f"{text!r} must end in one of {', '.join(PLOT_SUFFIXES)}")
    if not path.parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {str(path.parent)!r}")
    return path
