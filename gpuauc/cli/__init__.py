"""The ``gpuauc`` command: options, then files, then a report. It computes no metric itself."""

import io
import os
import shutil
import signal
import sys
import traceback
import warnings
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import gpuauc
from gpuauc.cli import arguments
from gpuauc.cli.errors import InputError, printable

EXTRAS = {"cli": ("duckdb", "pyarrow", "rich"), "plot": ("matplotlib",)}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status, which is 1 only for ``--fail-under``."""
    for name, mode in ("stdin", "r"), ("stdout", "w"), ("stderr", "w"):
        if getattr(sys, name) is None:  # closed, as by 2>&-
            setattr(sys, name, Path(os.devnull).open(mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may not fit the locale
    try:
        options = arguments.parse(argv)
        return show_info() if options.info else run(options)
    except BrokenPipeError:
        return 141
    except (InputError, OSError, MemoryError) as error:
        complain(f"error: {str(error) or 'out of memory'}")
        return 2
    except KeyboardInterrupt:
        return 130
    except Exception:  # Python's own status for this would be 1
        complain(f"internal error:\n{traceback.format_exc()}")
        return 70
    finally:
        for stream in sys.stdout, sys.stderr:
            try:
                stream.flush()
            except OSError:  # or Python would try again as it exits, and change the status
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def show_info() -> int:
    status = gpuauc.gpu_status()
    print(f"gpuauc {gpuauc.__version__}")
    print(f"GPU: {'usable' if status.usable else 'not usable'}. {status.description}", flush=True)
    return 0


def run(options: Namespace) -> int:
    require(["cli", "plot"] if options.plot else ["cli"])
    from gpuauc.cli import display, reading, report

    report.check_device(options.device)
    with display.progress() as say, warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        with scratch_folder() as scratch:
            predictions = reading.read(options, scratch, say)
        result, curves = report.build(predictions, options, say)
        if options.plot:
            from gpuauc.cli import figure

            figure.save(curves, options.plot, options.log_fpr)
    result["warnings"] = list(dict.fromkeys(report.in_options(str(w.message)) for w in caught))
    (display.print_json if options.json else display.print_text)(result)
    failures = report.failures(result, options.fail_under)
    for failure in failures:
        complain(failure)
    if not failures:
        return 0
    return 2 if options.fail_under is None else 1


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A folder for copies of the input, which even SIGTERM does not leave behind."""

    def terminate(*_: object) -> None:  # DuckDB would swallow an exception raised here
        shutil.rmtree(folder, ignore_errors=True)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.raise_signal(signal.SIGTERM)

    with TemporaryDirectory(prefix="gpuauc-", ignore_cleanup_errors=True) as folder:
        previous = signal.signal(signal.SIGTERM, terminate)
        try:
            yield Path(folder)
        finally:
            signal.signal(signal.SIGTERM, previous)


def require(extras: Sequence[str]) -> None:
    if absent := [name for extra in extras for name in EXTRAS[extra] if find_spec(name) is None]:
        raise InputError(
            f"this needs {', '.join(absent)}. Run: pip install 'gpuauc[{','.join(extras)}]'"
        )


def complain(message: str) -> None:
    with suppress(OSError):  # the exit status must still tell what happened
        print("gpuauc:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
