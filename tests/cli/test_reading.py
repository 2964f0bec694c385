"""A file as people save it gives the result of a clean one, or a message that names the cause."""

import bz2
import gzip
import io
import json
import pickle
import sys
import zipfile
from decimal import Decimal
from uuid import UUID

import numpy as np
import pytest

from tests.cli.files import write, write_columns, write_parquet

COLUMNS = "--label y --score s"
# Losing, repeating or misreading any one row changes the counts or the AUC.
Y, S = [0, 1, 0, 1, 0], [0.1, 0.2, 0.3, 0.4, 0.05]
EXPECTED = (2, 3, 5 / 6)
ROWS = "a,0,0.1\nb,1,0.2\nc,0,0.3\nd,1,0.4\ne,0,0.05\n"
CSV = "id,y,s\n" + ROWS
JSONL = "".join(f'{{"y": {y}, "s": {s}}}\n' for y, s in zip(Y, S, strict=True))
FORMATS = ["p.csv", "p.tsv", "p.csv.gz", "p.parquet", "p.jsonl"]


def summary(report, score="s"):
    return report["n_pos"], report["n_neg"], report["models"][score]["roc_auc"]


def relabel(negative, positive):
    return CSV.replace(",0,", f",{negative},").replace(",1,", f",{positive},")


CSV_VARIANTS = {
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "pipes": CSV.replace(",", "|"),
    "bom": "\ufeffy,s\n0,0.1\n1,0.2\n0,0.3\n1,0.4\n0,0.05\n",
    "crlf": CSV.replace("\n", "\r\n"),
    "cr": CSV.replace("\n", "\r"),
    "mixed line ends": "id,y,s\n" + ROWS.replace("\n", "\r\n"),
    "no final line end": CSV.strip(),
    "blank lines": "\n\n" + CSV.replace("\n", "\n\n"),
    "a line of spaces": CSV.replace("c,", "  \nc,"),
    "title": "Predictions\n\n" + CSV,
    "title with crlf": ("Predictions\n\n" + CSV).replace("\n", "\r\n"),
    "title as wide as the table": "Predictions,,\n,,\n" + CSV,
    "title wider than the table": "a, b, c, d, e\n" + CSV,
    "title over semicolons": "Run 4, fold 2\n" + CSV.replace(",", ";"),
    "excel's sep line": "sep=;\n" + CSV.replace(",", ";"),
    "header case and spaces": "ID, Y ,S \n" + ROWS,
    "numpy's header": "# y,s\n0,0.1\n1,0.2\n0,0.3\n1,0.4\n0,0.05\n",
    "pandas' unnamed index": ",y,s\n" + ROWS,
    "repeated header": CSV.replace("c,", "id,y,s\nc,"),
    "repeated header with a bom": "\ufeffy,s\n0,0.1\n1,0.2\n\ufeffy,s\n0,0.3\n1,0.4\n0,0.05\n",
    "rows of separators": CSV + ",,\n,,\n",
    "trailing separators": CSV.replace("\n", ",\n"),
    "spaces after separators": CSV.replace(",", ", "),
    "all quoted": '"' + CSV.strip().replace(",", '","').replace("\n", '"\n"') + '"',
    "quoted text": CSV.replace("c,", '"c,\n""c""",'),
    "backslash escapes": CSV.replace("c,", r'"c\",c",'),
    "a row that starts with #": CSV.replace("c,", "#c,"),
    "apostrophes": CSV.replace("b,", "'b,").replace("d,", "d',"),
    "true and false": relabel("FALSE", "True"),
    "labels with a point": relabel("0.0", "1.0"),
    "labels with exponents": relabel("0.000e+00", "1.000e+00"),
    "signed labels": relabel("-1", "+1"),
    "labels in two spellings": CSV.replace("b,1", "b,true").replace("c,0", "c,0.0"),
    "exponents": CSV.replace("0.05", "5E-2"),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
    "decimal commas in labels": "y;s\n0,0;,1\n1,0;,2\n0,0;,3\n1,0;,4\n0,0;,05\n",
    "a title with a number": "seed,42\ny,s\n0,0.1\n1,0.2\n0,0.3\n1,0.4\n0,0.05\n",
    "a header with a line break": CSV.replace("id", '"row\nid"'),
    "decimal commas between tabs": CSV.replace(",", "\t").replace(".", ","),
    "quoted decimal commas": 'y,s\n0,"0,1"\n1,"0,2"\n0,"0,3"\n1,"0,4"\n0,"0,05"\n',
    "spaces": CSV.replace(",", " "),
    "aligned": "  y     s\n  0   0.1\n  1   0.2 \n  0   0.3\n  1 \t 0.4\n  0  0.05\n",
    "aligned under a title": "y and s\n\ny  s\n0  0.1\n1  0.2\n0  0.3\n1  0.4\n0  0.05\n",
    "numpy's savetxt": "# y s\n"
    + "".join(f"{y:.18e} {s:.18e}\n" for y, s in zip(Y, S, strict=True)),
    "r's write.table": '"y" "s"\n"1" 0 0.1\n"2" 1 0.2\n"3 b" 0 0.3\n"4" 1 0.4\n"5" 0 0.05\n',
    "r's row names with tabs": "y\ts\n" + ROWS.replace(",", "\t"),
    "r's row names with commas": '"y","s"\n' + ROWS,
    "pandas' to_string": "   y     s\n" + ROWS.replace(",", "   "),
    "a title that names the columns": "y against s\n" + CSV,
    "separators that end the rows only": "y;s\n0;0.1;\n1;0.2;\n0;0.3;\n1;0.4;\n0;0.05;\n",
    "text of several lines with commas": CSV.replace("c,", '"In May, 2019, we\nsaw, 3, or\n4",'),
    "yes and no in any case": relabel("no", "yes")
    .replace("c,no", "c,No")
    .replace("d,yes", "d,YES"),
    "infinite scores": CSV.replace("0.05", "-inf").replace("0.4", "Infinity"),
}


@pytest.mark.parametrize("content", CSV_VARIANTS.values(), ids=CSV_VARIANTS)
def test_csv_variants(report, content):
    write("p.csv", content)
    assert summary(report(f"p.csv {COLUMNS}")) == EXPECTED


@pytest.mark.parametrize(
    ("content", "hint", "options"),
    [
        ("y;s\n0;2,000\n1;3,000\n0;4,000\n1;5,000\n0;1\n", "--decimal-comma", ["--decimal-comma"]),
        (CSV.replace(",", ":"), "--separator", ["--separator", ":"]),
        (CSV.replace("a,", '"a,').replace("c,", 'c",'), "--no-quotes", ["--no-quotes"]),
        (CSV.replace("a,", '"a,').replace("b,", 'b",'), "--no-quotes", ["--no-quotes"]),
        ('y,s,t\n0,.1,a\n1,.2,"b\n0,.3,c\n1,.4,5"\n0,.05,e\n', "--no-quotes", ["--no-quotes"]),
        (CSV.replace("a,", '"a" b,'), "--no-quotes", ["--no-quotes"]),
        (
            CSV.replace("a,", '"a,').replace("c,", 'c",').replace(",", "\t"),
            "--no-quotes",
            ["--no-quotes"],
        ),
        (CSV.replace("c,", '"Table\nf,1,2\ng,3,4\nend",'), "--quotes", ["--quotes"]),
        ("fold,1,5\n" + CSV, "--header", ["--header"]),
        (CSV.encode("utf-16"), "--encoding", ["--encoding", "utf-16"]),
        (CSV.replace("a,", "é,").encode("cp1252"), "--encoding", ["--encoding", "cp1252"]),
        (relabel("ham", "spam"), "--pos-label", ["--pos-label", "spam"]),
        (relabel("1.0", "2.0"), "--pos-label", ["--pos-label", "2"]),
        (CSV + "f,-100,junk\n", "--ignore-label=-100", ["--ignore-label", "-100"]),
        (CSV + "f,1,NA\n", "--drop-missing", ["--drop-missing"]),
    ],
)
def test_a_refusal_names_the_option_that_fixes_it(report, refusal, content, hint, options):
    write("p.csv", content)
    assert hint in refusal(f"p.csv {COLUMNS}")
    assert summary(report(f"p.csv {COLUMNS}", *options)) == EXPECTED


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + JSONL.replace("\n", "\r\n\r\n"),
        "[" + JSONL.strip().replace("\n", ",\n") + "]",
        JSONL.replace('"y": 1', '"y": true').replace('"y": 0', '"y": false'),
        JSONL.replace("0.3", '"0.3"'),
        JSONL.replace('"y"', '"Y"'),
        json.dumps({"y": Y, "s": S}),
        json.dumps({"model": "a", "y": ["yes" if y else "no" for y in Y], "s": S}, indent=2),
        JSONL.replace('"y"', '"S": 0, "meta": {"s": [1]}, "y"'),
    ],
)
def test_json_variants(report, content):
    write("p.jsonl", content)
    assert summary(report(f"p.jsonl {COLUMNS}")) == EXPECTED


@pytest.mark.parametrize(
    "columns",
    [
        {"y": np.array(Y, bool), "s": np.array(S, np.float32)},
        {"y": np.array(Y, np.float32), "s": np.array(S, np.float16)},
        {"y": [str(y) for y in Y], "s": [str(s) for s in S]},
        {"y": Y, "s": [Decimal(str(s)) for s in S]},
        {"y": Y, "s": [2**62 + round(100 * s) for s in S]},
        {"y": Y, "s": [[s] for s in S]},
        {"S": Y, "y": Y, "s": S},
    ],
)
def test_parquet_types(report, columns):
    write_parquet("p.parquet", **columns)
    assert summary(report(f"p.parquet {COLUMNS}")) == EXPECTED


@pytest.mark.parametrize("name", [*FORMATS, "p.jsonl.gz"])
def test_formats_from_a_file_and_from_standard_input(report, monkeypatch, tmp_path, name):
    if name == "p.jsonl.gz":
        write(name, gzip.compress(JSONL.encode()))
    else:
        write_columns(name, y=Y, s=S)
    assert summary(report(f"{name} {COLUMNS}")) == EXPECTED
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO((tmp_path / name).read_bytes())))
    assert summary(report(f"- {COLUMNS}")) == EXPECTED


def test_shards_may_differ_in_format_order_and_type(report, refusal):
    write("part-0.csv", "y,s\n")
    write("part-1.csv", "S;Y\n0.1;0\n0.2;1\n")
    write_parquet("part-2.parquet", s=np.float32([0.3, 0.4]), y=[False, True])
    write("part-3.jsonl", '{"y": 0.0, "s": 0}\n')
    assert summary(report(f"part-* {COLUMNS}")) == EXPECTED
    assert "twice" in refusal(f"part-* ./part-1.csv {COLUMNS}")
    write("part-4.csv", "y,score\n1,2\n")
    assert "part-4.csv has no column 's'" in refusal(f"part-* {COLUMNS}")


@pytest.mark.parametrize("suffix", [".csv", ".parquet", ".jsonl"])
def test_names_and_paths_are_only_text(run, report, tmp_path, suffix):
    name = """[/b] "a" 'b'); DROP TABLE t; -- $x^$"""
    (tmp_path / "y=1").mkdir()
    write_columns(f"y=1/it's 1{suffix}", **{"y": Y, name: Y})  # what [1] would match as a glob
    write_columns(f"y=1/it's [1]{suffix}", **{"y": Y, name: S})
    arguments = ("--label y --score", name, f"y=1/it's [1]{suffix}")
    assert summary(report("--label y", "--score", *arguments[1:]), name) == EXPECTED
    assert name in run(*arguments).out


@pytest.mark.parametrize("name", FORMATS)
def test_missing_values_are_located_or_counted(report, refusal, name):
    write_columns(name, id=list("abcdefgh"), y=[*Y, None, 1, -100], s=[*S, 0.5, np.nan, None])
    line = f"{name} {COLUMNS} --ignore-label -100"
    assert f"{name}, data row 6, column 'y'" in refusal(line)
    result = report(f"{line} --drop-missing")
    assert (summary(result), result["n_missing"], result["n_ignored"]) == (EXPECTED, 2, 1)


@pytest.mark.parametrize(
    ("header", "row"), [("y,s\n", "{},{}\n"), ("", '{{"y": {}, "s": {}}}\n')], ids=["csv", "json"]
)
def test_late_rows_are_not_rounded_to_the_type_of_early_ones(report, refusal, header, row):
    early = header + row.format(0, 1) * 600_000  # more than any sample, and than one batch
    write("late", early + row.format(1, 1.0000000000000002))
    assert summary(report(f"late {COLUMNS}")) == (1, 600_000, 1)
    write("late", early + row.format(0.6, 2))
    assert "data row 600001, column 'y': the label 0.6" in refusal(f"late {COLUMNS}")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("f,1,0,5", "Line: 30002"),
        ("1,0.5", "Line: 30002"),
        ('"f,1,0.5', "unterminated quote"),
        ("f,1,#DIV/0!", "data row 30001, column 's': '#DIV/0!' is not a number"),
        ("f,1,9007199254740993", "float64 would round"),
        ("Total,12000,3.5", "data row 30001, column 'y': the label 12000"),
        ("f,1.00000000000000000001,0.5", "data row 30001, column 'y'"),
        ("f,-1,0.5", "more than two labels"),
    ],
)
def test_a_bad_row_is_never_skipped(refusal, row, message):
    write("p.csv", "id,y,s\n" + ROWS * 6000 + row + "\n" + ROWS)
    assert message in refusal(f"p.csv {COLUMNS} --drop-missing")


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("p.csv", "", "", "is empty"),
        ("p.csv", "y,s\n", "", "no rows"),
        ("p.csv", "y,score\n1,2\n", "", "no column 's'. Its columns are: 'y', 'score'"),
        ("p.csv", "y,s,s\n1,2,3\n", "", "several columns that could be 's'"),
        ("p.csv", "y;s\n1;1.234\n", "--decimal-comma", "has a point"),
        ("p.csv", "y,s,w\n1,2,-1\n", "--weight w", "column 'w': '-1' is not a weight"),
        ("p.csv", "y,s,g\n1,2,\n", "--group g", "column 'g': the value is missing"),
        ("p.csv", "s,y\n1,0.3\n", "", "swapped"),
        ("p.csv", relabel("ham", "spam"), "--pos-label junk", "holds 'ham', 'spam'"),
        ("p.csv", "y,s\n1,\x1b[2J\n", "", r"'\x1b[2J'"),
        ("p.csv.gz", gzip.compress((CSV + ROWS * 9000).encode())[:-30], "", "cannot read"),
        ("p.jsonl", JSONL[:-4], "", "Malformed JSON"),
        ("p.jsonl", JSONL + '{"y": 1}\n', "", "data row 6, column 's'"),
        ("p.json", '[{"y": 0, "s": 1},\n{"y": 1, "s": 2},\n', "", "truncated"),
        ("p.json", '{"y": {"0": 0, "1": 1}, "s": {"0": 1, "1": 2}}', "", "orient='records'"),
        ("p.jsonl", '{"y": [0, 1], "s": [0.2, 0.8]}\n' * 2, "", "where one label belongs"),
        ("p.json", '{"y": [0, 1], "s": [0.2, 0.8, 0.9]}', "", "length"),
        ("p.json.gz", gzip.compress(b'[{"y": 0, "s": 1},\n{"y": 1, "s": 2},'), "", "truncated"),
        ("p.csv", "y;s\n0;0,5\n" + "1;1\n" * 200 + "1;1.234\n", "", "has a point"),
        ("p.csv", "id,y,s\na,0,0,1\nb,1,1,2\n", "", "Expected Number of Columns: 3"),
        ("p.parquet", CSV, "", "cannot read p.parquet"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_bad_files(refusal, name, content, options, message):
    write(name, content)
    assert message in refusal(f"{name} {COLUMNS} {options}")


def test_only_local_files_are_read(refusal, tmp_path):
    assert "no such file" in refusal(f"none-*.csv {COLUMNS}")
    assert "is a folder" in refusal(COLUMNS, tmp_path)
    from gpuauc.cli.tables import database

    settings = "SELECT DISTINCT value FROM duckdb_settings() WHERE name LIKE '%known_extensions'"
    assert database().sql(settings).fetchall() == [("false",)]


def test_group_names_are_text(report):
    groups = ["7", "7.0 ", "007", "007", "null", "null"]
    write_columns("p.csv", y=[0, 1] * 3, s=[1, 2, 4, 3, 5, 6], g=groups)
    found = report(f"p.csv {COLUMNS} --group g")["models"]["s"]["groups"]
    assert (found["n_groups"], found["mean_roc_auc"]) == (3, pytest.approx(2 / 3))


def test_uuids_and_bytes_are_one_name_in_every_shard(report):
    pa = pytest.importorskip("pyarrow")
    low, high = UUID(int=1), UUID(int=2**127)
    for name, uuids, raw in ("1", [low, low], [b"a", b"a"]), ("2", [low, high], [b"a", b"\xff"]):
        uuids = pa.array([uuid.bytes for uuid in uuids], pa.uuid())
        write_parquet(f"{name}.parquet", y=[0, 1], s=[1, 2], uuid=uuids, raw=raw)
    for column in "uuid", "raw":
        groups = report(f"*.parquet {COLUMNS} --group {column}")["models"]["s"]["groups"]
        assert groups["n_groups"] == 2


def test_a_second_attempt_at_a_file_counts_its_rows_once(report):
    write("1.csv", CSV)
    write("2.csv", CSV + "f,-100,0\n" + ROWS * 600_000 + ROWS.replace("\n", "\r\n"))
    result = report(f"1.csv 2.csv {COLUMNS} --group id --ignore-label -100")
    assert (result["n_pos"], result["n_neg"], result["n_ignored"]) == (1_200_006, 1_800_009, 1)


def test_a_row_that_looks_like_a_header_of_numbers_is_a_row(report):
    write("p.csv", "0,1\n0,1\n1,2\n0,3\n1,4\n")
    assert summary(report("p.csv --label 0 --score 1"), "1") == (2, 2, 3 / 4)


def test_a_row_with_text_but_neither_label_nor_score_is_missing(report, refusal):
    write("p.csv", "y,s,text\n0,1,a\n,,b\n,,\n1,2,c\n")
    assert "data row 2, column 'y'" in refusal(f"p.csv {COLUMNS}")
    assert report(f"p.csv {COLUMNS} --drop-missing")["n_missing"] == 1


def test_classes_named_by_numbers_and_by_words(report):
    write("p.csv", "y,1,2,more\n1,.8,.1,.1\n2,.1,.8,.1\nmore,.1,.1,.8\n")
    assert report("p.csv --label y --class-scores 1,2,more")["models"]["1,2,more"]["roc_auc"] == 1


def test_large_integers_are_not_rounded_beside_floats(refusal):
    write_parquet("1.parquet", y=[0, 1], s=[2**53, 2**53 + 1], t=[0.5, 0.5])
    write_parquet("2.parquet", y=[0], s=[0.5])
    for files in "1.parquet 2.parquet", "2.parquet 1.parquet":
        assert "rounded" in refusal(f"{files} {COLUMNS}")
    assert "rounded" in refusal("1.parquet --label y --class-scores s,t --no-softmax")


def test_a_class_column_given_twice(refusal):
    write("p.csv", CSV)
    assert "twice" in refusal("p.csv --label y --class-scores s,s --no-softmax")


@pytest.mark.parametrize(
    "rows",
    [
        "1,0.9\n0,0.1\n0,1\n1,0.2\n0,0.6\n1,0.5\n0,0.3\n",
        "1,0\n0,1\n",  # pandas would count 0, 1
        "1,\n0,1\n0,0.2\n1,0.3\n",
        "a,1,0.9\nb,0,1\nc,0,0.2\nd,1,0.3\n",
        "a,NA,NA\nb,0,1\nc,0,0.2\nd,1,0.3\n",
    ],
)
def test_a_row_of_numbers_is_never_found_as_the_header(refusal, rows):
    write("p.csv", rows)
    assert "--no-header" in refusal("p.csv --label 0 --score 1")


@pytest.mark.parametrize("negative", ["0", "no"])
def test_rows_above_the_header_are_no_titles(refusal, negative):
    write("p.csv", "".join(sorted(relabel(negative, "1").replace("e,", "z,").splitlines(True))))
    assert "no clear header" in refusal(f"p.csv {COLUMNS}")


def test_any_numbers_are_a_header_if_they_are_said_to_be(report, refusal):
    write("p.csv", "id,1,2\n" + ROWS)
    assert "--header" in refusal("p.csv --label 1 --score 2")
    assert summary(report("p.csv --label 1 --score 2 --header"), "2") == EXPECTED


def test_dates_do_not_hide_decimal_commas(report):
    write("p.csv", CSV.replace(",", ";").replace(".", ",").replace("a;", "31.12.2025;"))
    assert summary(report(f"p.csv {COLUMNS} --group id")) == EXPECTED


@pytest.mark.parametrize("separator", [",", ";", "\t", " ", "   "])
def test_no_header(report, refusal, separator):
    write("p.txt", "1,0.9\n0,0.1\n0,1\n1,0.2\n0,0.6\n1,0.5\n0,0.3\n".replace(",", separator))
    assert "--no-header" in refusal(f"p.txt {COLUMNS}")
    assert "'1', '2'" in refusal("p.txt --no-header --label 0 --score 1")
    assert summary(report("p.txt --no-header --label 1 --score 2"), "2") == (3, 4, 0.5)


@pytest.mark.parametrize("title", ["Run 7\n", "\n", "Run 7,\n\n"])
def test_a_header_of_numbers_under_a_title(report, title):
    write("p.csv", title + "0,1\n0,0.1\n1,0.2\n0,0.3\n1,0.4\n")
    assert summary(report("p.csv --label 0 --score 1"), "1") == (2, 2, 3 / 4)


def test_an_empty_cell_between_single_spaces_is_missing(report):
    write("p.txt", CSV.replace(",", " ") + "f  0.5\n")
    result = report(f"p.txt {COLUMNS} --drop-missing")
    assert (summary(result), result["n_missing"]) == (EXPECTED, 1)


def test_labels_match_in_any_case_unless_classes_differ_by_it(report):
    write("p.csv", relabel("ham", "spam").replace("c,ham", "c,Ham").replace("d,spam", "d,SPAM"))
    assert summary(report(f"p.csv {COLUMNS} --pos-label Spam")) == EXPECTED
    for header, labels in ("NO,SE", ("no", "Se")), ("a,A", ("a", "A")):
        write("p.csv", f"y,{header}\n{labels[0]},.9,.1\n{labels[1]},.2,.8\n")
        model = report(f"p.csv --label y --class-scores {header}")["models"][header]
        assert (model["roc_auc"], [c["label"] for c in model["classes"]]) == (1, header.split(","))


@pytest.mark.parametrize("name", ["p.jsonl", "p.parquet"])
def test_nested_fields(report, refusal, name):
    out = [{"p": s, "q": 0, "a/b~": {"c": -s}} for s in S]
    write_columns(name, meta=[{"y": y} for y in Y], out=out)
    result = report(f"{name} --label meta.y --score out.p --score out.a/b~.c")
    assert summary(result, "out.p") == EXPECTED
    assert result["models"]["out.a/b~.c"]["roc_auc"] == pytest.approx(1 / 6)
    assert "'out.p'" in refusal(f"{name} --label meta.y --score p")
    write_columns(name, y=Y, out=[{"p": -s} for s in S], **{"out.p": S})
    assert summary(report(f"{name} --label y --score out.p"), "out.p") == EXPECTED


def test_a_json_object_of_lists_past_duckdbs_usual_limit(report):
    write("p.json", json.dumps({"y": Y, "s": S, "padding": "x" * 2**25 + "x"}))
    assert summary(report(f"p.json {COLUMNS}")) == EXPECTED


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(report, refusal, save):
    probabilities = np.asfortranarray(np.column_stack([1 - np.array(S), S]))
    words = np.where(Y, "yes", "no")
    save("p.npz", y=np.c_[np.bool(Y)], s=np.float16(S), words=words, z=probabilities, short=S[1:])
    assert summary(report(f"p.npz {COLUMNS}")) == EXPECTED
    assert summary(report("p.npz --label words --score s")) == EXPECTED
    assert report("p.npz --label y --score z")["models"]["z"]["roc_auc"] == pytest.approx(5 / 6)
    assert "length" in refusal("p.npz --label y --score short")


def test_big_endian_arrays(report):
    np.savez("p.npz", y=np.array(Y, ">i4"), s=np.array(S, ">f8"))
    assert summary(report(f"p.npz {COLUMNS}")) == EXPECTED


class Trap:
    def __reduce__(self):
        return open, ("sprung", "w")


def test_npz_is_never_unpickled(report, refusal, tmp_path):
    np.savez("p.npz", y=Y, s=S, trap=np.array([Trap()] * 5))
    assert summary(report(f"p.npz {COLUMNS}")) == EXPECTED
    assert "Pickles are never loaded" in refusal("p.npz --label trap --score s")
    assert not (tmp_path / "sprung").exists()


def test_other_formats_are_named_as_such(refusal):
    with zipfile.ZipFile("p.xlsx", "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    write("p.xls", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(16))
    write("p.csv.bz2", bz2.compress(CSV.encode()))
    write("p.pkl", pickle.dumps({"y": Y, "s": S}))
    write("p.parquet.gz", gzip.compress(b"PAR1"))
    for name in "p.xlsx", "p.xls", "p.csv.bz2", "p.pkl", "p.parquet.gz":
        message = refusal(f"{name} {COLUMNS}")
        assert "a format that gpuauc does not read" in message
        assert "--encoding" not in message


def test_json_in_another_encoding(report, refusal):
    write("p.jsonl", JSONL.encode("utf-16"))
    assert "--encoding" in refusal(f"p.jsonl {COLUMNS}")
    assert summary(report(f"p.jsonl {COLUMNS} --encoding utf-16")) == EXPECTED


def test_empty_shards_are_skipped_and_named(report):
    for name, content in {"0.csv": "", "1.csv": CSV, "2.json": "[]\n", "3.csv": '""\n'}.items():
        write(f"part-{name}", content)
    write("part-4.csv.gz", gzip.compress(b""))
    write_parquet("part-5.parquet")
    result = report(f"part-* {COLUMNS}")
    assert summary(result) == EXPECTED
    assert "part-0.csv, part-2.json, part-3.csv, part-4.csv.gz, part-5" in result["warnings"][0]


def test_decimals_that_float64_would_tie_are_refused(report, refusal):
    low, high = Decimal("0.10000000000000000001"), Decimal("0.10000000000000000002")
    write_parquet("1.parquet", y=[0, 1], s=[low, Decimal("0.2")], z=[[low, low], [high, low]])
    write_parquet("2.parquet", y=[1], s=[high])
    assert summary(report(f"1.parquet {COLUMNS}")) == (1, 1, 1)
    assert "less than float64" in refusal(f"1.parquet 2.parquet {COLUMNS}")
    assert "less than float64" in refusal("1.parquet --label y --score z --no-softmax")


def test_na_in_a_csv_is_no_group_unless_it_is_said_to_be(report, refusal):
    columns = {"y": [0, 1] * 2, "s": [1, 2, 4, 3], "g": ["DE", "DE", "NA", "NA"]}
    write_columns("p.csv", **columns)
    write_columns("p.parquet", **columns)
    assert "data row 3, column 'g'" in (message := refusal(f"p.csv {COLUMNS} --group g"))
    assert "--na name" in message
    assert refusal(f"p.csv {COLUMNS} --group g --drop-missing") == message  # it may be Namibia
    assert "--drop-missing" in refusal(f"p.csv {COLUMNS} --group g --na missing")
    for line, mean in [
        ("p.csv --na missing --drop-missing", 1),
        ("p.csv --na name --drop-missing", 0.5),
        ("p.parquet --drop-missing", 0.5),
    ]:
        groups = report(f"{line} {COLUMNS} --group g")["models"]["s"]["groups"]
        assert groups["mean_roc_auc"] == mean


@pytest.mark.parametrize("name", ["p.csv", "p.parquet", "p.jsonl"])
def test_a_thousand_class_columns(report, name):
    y, names = np.arange(20) * 50, [f"c{i}" for i in range(1000)]
    scores = np.random.default_rng(0).integers(100, size=(20, 1000))
    write_columns(name, y=y, **dict(zip(names, scores.T, strict=True)))
    line = f"{name} --label y --class-scores {','.join(names)} --no-softmax --skip-absent"
    own = scores[np.arange(20), y]
    beaten = (scores[:, y] < own).sum(axis=0) + ((scores[:, y] == own).sum(axis=0) - 1) / 2
    [model] = report(line)["models"].values()
    assert model["roc_auc"] == pytest.approx(beaten.mean() / 19)
