"""The manual's account of which kernels have run on a GPU follows from their hashes."""

import json
import re
import shutil

import pytest

from bench import kernel_hashes
from tests.arrays import CHECKOUT


def test_an_edit_shows_in_each_file_that_is_compiled_with_it(tmp_path):
    folder = shutil.copytree(kernel_hashes.FOLDER, tmp_path / "kernels")
    recorded = kernel_hashes.hashes(folder)
    assert kernel_hashes.differences(recorded, folder) == {}

    for name in "pack.cu", "more.cu":
        (folder / name).write_text("// edited")
    assert kernel_hashes.differences(recorded, folder) == {"more.cu": "new", "pack.cu": "changed"}

    (folder / "common.cuh").write_text("// edited")
    assert kernel_hashes.differences(recorded, folder).keys() == {*recorded, "more.cu"}


def test_the_manual_lists_the_files_that_the_command_does(capsys):
    kernel_hashes.main([])
    listed = re.findall(r"^(\w+\.cu) ", capsys.readouterr().out, re.MULTILINE)
    manual = (CHECKOUT / "docs" / "gpus.md").read_text("utf-8")
    assert sorted(re.findall(r"^\| `(\w+\.cu)` \|", manual, re.MULTILINE)) == listed


def test_results_from_no_gpu_are_refused(tmp_path, capsys):
    (path := tmp_path / "emulated.json").write_text(json.dumps({"device": "emulated"}))
    with pytest.raises(SystemExit):
        kernel_hashes.main([str(path)])
    assert "no hashes" in capsys.readouterr().err
