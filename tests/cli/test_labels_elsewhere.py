"""Labels that are in another file, or that only a file's place on the command line gives."""

import numpy as np
import pytest

from tests.cli.files import write, write_columns, write_parquet

SUBMISSION = "id,target\n1,0.1\n2,0.2\n3,0.3\n4,0.4\n"
SOLUTION = "id,target\n3,0\n1,0\n4,1\n2,1\n"
JOIN = "sub.csv --labels-from truth.csv --key id --label target --score target"


def roc_auc(report):
    [model] = report["models"].values()
    return model["roc_auc"]


def test_a_submission_and_its_solution(report):
    write("sub.csv", SUBMISSION)
    write("truth.csv", SOLUTION)
    assert roc_auc(report(JOIN)) == 0.75


def test_other_columns_come_from_either_file(report):
    big = 10**12  # a key stored as a float is still that key
    write_parquet("1.parquet", id=[big + 1.0, big + 2.0], p=[0.1, 0.2], w=[3, 1])
    write("2.csv", f"id,p,w\n{big + 3},.3,1\n{big + 4},.4,1\n5,.5,1\n6,NA,1\n7,.7,1\n")
    keys = [7, 5, big + 4, 6, big + 1, big + 3, big + 2]
    write_columns("truth.jsonl", id=keys, y=[None, -100, 1, 1, 0, 0, 1], usage=list("aaaabab"))
    line = "1.parquet 2.csv --labels-from truth.jsonl --key id --label y --score p --weight w"
    result = report(f"{line} --slice usage --ignore-label -100 --drop-missing")
    assert (roc_auc(result), result["n_ignored"], result["n_missing"]) == (7 / 8, 1, 2)
    slices = result["models"]["p"]["slices"]
    assert [(s["value"], s["n_rows"], s["roc_auc"]) for s in slices] == [("a", 2, 1), ("b", 2, 1)]


@pytest.mark.parametrize(
    ("submitted", "solved", "message"),
    [
        ("9,0.5\n", "", "the key '9' is missing from truth.csv"),
        ("", "9,1\n8,1\n", "the key '9' is missing from the predictions, and so are 1 more"),
        ("2,0.5\n", "", "the key '2' is repeated in the predictions"),
        ("", "4,1\n", "the key '4' is repeated in truth.csv"),
        (",0.5\n", ",1\n", "sub.csv, data row 5, column 'id': '' is not a key"),
        ("5,0.5\n", "5,7\n", "truth.csv, data row 5, column 'target'"),
    ],
)
def test_keys_must_match_one_to_one(refusal, submitted, solved, message):
    write("sub.csv", SUBMISSION + submitted)
    write("truth.csv", SOLUTION + solved)
    assert message in refusal(f"{JOIN} --drop-missing")


def test_trials_are_matched_on_both_of_their_names(report, refusal):
    write("scores", "ann u1 0.1\nann u2 0.2\nbob u1 0.4\nbob u2 0.3\n")
    write("trials", "bob u2 nontarget\nann u1 nontarget\nbob u1 target\nann u2 target\n")
    line = "scores --no-header --score 3 --labels-from trials --label 3 --pos-label target --key 1"
    assert "'ann' is repeated" in refusal(line)
    assert roc_auc(report(f"{line} --key 2")) == 0.75


def test_a_list_that_starts_with_zero_may_have_pandas_header(report, refusal):
    write("pos", "0\n0.2\n0.4\n")
    write("neg", "0\n0.1\n0.3\n")
    assert "--score 0" in refusal(line := "--positives pos --negatives neg")
    assert roc_auc(report(f"{line} --score 0")) == 0.75
    assert roc_auc(report(f"{line} --no-header")) == pytest.approx(5.5 / 9)


def test_a_score_list_for_each_class(report, refusal):
    write("pos.txt", "0.2\n\n 0.4\n  \n")
    write("neg-1.txt", "0.1\n")
    np.save("neg-2.npy", [0.3])
    result = report("--positives pos.txt --negatives neg-*")
    assert (result["n_pos"], result["n_neg"], roc_auc(result)) == (2, 2, 0.75)
    assert "twice" in refusal("--positives pos.txt --negatives *.txt")
    write("pos.txt", '0.2\n""\n')  # pandas' NaN in a lone column
    assert "data row 2" in refusal("--positives pos.txt --negatives neg-*")


@pytest.mark.parametrize(
    ("positives", "negatives", "option"),
    [
        ("id,p\na,.2\nb,.4\n", "id,p\nc,.1\nd,.3\n", "--score p"),
        ("p\n.2\n.4\n", "p\n.1\n.3\n", "--score p"),
        ("0,2\n0,4\n", "0,1\n0,3\n", "--decimal-comma"),
    ],
)
def test_lists_that_are_not_bare(report, refusal, positives, negatives, option):
    write("pos", positives)
    write("neg", negatives)
    assert option.split()[0] in refusal("--positives pos --negatives neg")
    assert roc_auc(report(f"--positives pos --negatives neg {option}")) == 0.75


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--positives a", "go together"),
        ("a --label y --score s --key id", "go together"),
        ("--positives a --negatives b --label y", "take the place of"),
        ("- --label y --score s --labels-from - --key id", "not both"),
    ],
)
def test_bad_usage(refusal, line, message):
    assert message in refusal(line)
