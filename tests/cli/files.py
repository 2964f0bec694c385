"""Small prediction files for the command's tests."""

from pathlib import Path

import pytest

from tests.arrays import CHECKOUT

EXAMPLE = CHECKOUT / "examples" / "doctor_visits.csv"


def write(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)


def write_parquet(name, **columns):
    pa, pq = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    pq.write_table(pa.table(columns), name)


def write_columns(name, **columns):
    """Write lists of values in the format that the name's suffix asks for."""
    pandas = pytest.importorskip("pandas")
    if name.endswith(".parquet"):
        write_parquet(name, **columns)
    elif name.endswith(".jsonl"):
        frame = pandas.DataFrame(columns)
        frame.to_json(name, orient="records", lines=True, double_precision=15)
    else:
        pandas.DataFrame(columns).to_csv(name, index=False, sep="\t" if ".tsv" in name else ",")
