"""The ``gpuauc`` command: options, then files, then a report. It computes no metric itself."""

import io
import os
import sys
import warnings
from argparse import Namespace
from collections.abc import Sequence
from importlib.util import find_spec

import gpuauc
from gpuauc.cli import arguments
from gpuauc.cli.errors import InputError, printable

EXTRAS = {"cli": ("duckdb", "pyarrow", "rich"), "plot": ("matplotlib",)}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        options = arguments.parse(argv)
        return show_info() if options.info else run(options)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # quiets the last flush
        return 141
    except (InputError, OSError, MemoryError) as error:
        complain(f"error: {str(error) or 'out of memory'}")
        return 2
    except KeyboardInterrupt:
        return 130


def show_info() -> int:
    status = gpuauc.gpu_status()
    print(f"gpuauc {gpuauc.__version__}")
    print(f"GPU: {'usable' if status.usable else 'not usable'}. {status.description}")
    return 0


def run(options: Namespace) -> int:
    require(["cli", "plot"] if options.plot else ["cli"])
    from gpuauc.cli import display, reading, report

    report.check_device(options.device)
    with display.progress() as say, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        predictions = reading.read(options, say)
        result, curves = report.build(predictions, options, say)
        if options.plot:
            from gpuauc.cli import figure

            figure.save(curves, options.plot, options.log_fpr)
    result["warnings"] = list(dict.fromkeys(str(warning.message) for warning in caught))
    (display.print_json if options.json else display.print_text)(result)
    failures = report.failures(result, options.fail_under)
    for failure in failures:
        complain(failure)
    return 1 if failures else 0


def require(extras: Sequence[str]) -> None:
    if absent := [name for extra in extras for name in EXTRAS[extra] if find_spec(name) is None]:
        raise InputError(
            f"this needs {', '.join(absent)}. Run: pip install 'gpuauc[{','.join(extras)}]'"
        )


def complain(message: str) -> None:
    print("gpuauc:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
