"""Exit statuses and clean-up when the command's surroundings fail."""

import os
import signal
import subprocess
import sys

import pytest

import gpuauc
from tests.arrays import CHECKOUT
from tests.cli.files import EXAMPLE

COMMAND = [sys.executable, "-m", "gpuauc", "--label", "label", "--score", "trees"]

pytestmark = [
    pytest.mark.usefixtures("run"),
    pytest.mark.skipif(os.name != "posix", reason="POSIX"),
]


@pytest.mark.parametrize(
    ("stream", "file", "status"), [("stdout", EXAMPLE, 141), ("stderr", "absent.csv", 2)]
)
def test_a_broken_pipe(stream, file, status):
    read_end, write_end = os.pipe()
    os.close(read_end)
    result = subprocess.run([*COMMAND, file], cwd=CHECKOUT, **{stream: write_end})
    os.close(write_end)
    assert result.returncode == status


@pytest.mark.parametrize(
    ("stream", "file", "status"),
    [("stdin", "-", 2), ("stdout", EXAMPLE, 0), ("stderr", EXAMPLE, 0)],
)
def test_a_closed_stream(run, monkeypatch, stream, file, status):
    monkeypatch.setattr(sys, stream, None)  # as Python leaves it
    assert run("--label label --score trees", file).status == status
    getattr(sys, stream).close()


def test_a_bug_is_no_failed_threshold(run, monkeypatch):
    monkeypatch.setattr(gpuauc, "evaluate", None)
    result = run("--label label --score trees", EXAMPLE)
    assert (result.status, "TypeError" in result.err) == (70, True)


def test_ctrl_c_within_a_query(run, monkeypatch):
    def interrupt(*_):
        raise RuntimeError("Query interrupted")

    monkeypatch.setattr("gpuauc.cli.delimited.Csv.batches", interrupt)
    assert run("--label label --score trees", EXAMPLE) == (130, "", "")


def test_sigterm_removes_the_copy_of_standard_input(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "-"], cwd=CHECKOUT, env=environment, stdin=subprocess.PIPE
    ) as process:
        process.stdin.write(b"0,1\n" * 2**19)  # more than a pipe holds, so the copy has begun
        process.stdin.flush()
        assert list(tmp_path.glob("gpuauc-*/*"))
        process.terminate()
        assert process.wait(timeout=60) == -signal.SIGTERM
    assert not list(tmp_path.iterdir())
