import json
from typing import NamedTuple

import pytest

from gpuauc.cli import EXTRAS, main


class Run(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run the command in an empty folder. The first argument is split at spaces."""
    for module in EXTRAS["cli"]:
        pytest.importorskip(module)
    monkeypatch.chdir(tmp_path)

    def command(line, *more):
        status = main([*line.split(), *map(str, more)])
        return Run(status, *capsys.readouterr())

    return command


@pytest.fixture
def report(run):
    """The ``--json`` output, parsed strictly."""

    def command(line, *more, status=0):
        result = run(line, "--json", *more)
        assert result.status == status, result.err
        return json.loads(result.out, parse_constant=pytest.fail)

    return command


@pytest.fixture
def refusal(run):
    """The message of a run that must end with status 2 and print no report."""

    def command(line, *more):
        result = run(line, *more)
        assert (result.status, result.out) == (2, "")
        assert result.err.count("gpuauc: error:") == 1
        return result.err

    return command
