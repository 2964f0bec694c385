"""The manual's examples run, and its links lead somewhere."""

import doctest
import re

import pytest

from tests.arrays import CHECKOUT

PAGES = sorted([*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md")])
OPTIONAL = {"cupy", "duckdb", "jax", "lightning", "polars", "torch", "torchmetrics"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


@every_page
def test_python_blocks_run(page, tmp_path, monkeypatch):
    """Blocks share one namespace per page. A block of ``>>>`` lines has its output checked."""
    for folder in ("examples", "tests"):  # pages read the data there, and write files
        (tmp_path / folder).symlink_to(CHECKOUT / folder)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    text, namespace = page.read_text(encoding="utf-8"), {"__name__": "page"}
    runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        code, line = block[1], text.count("\n", 0, block.start(1))
        for package in OPTIONAL & set(re.findall(r"(?:import|from) (?:gpuauc\.)?(\w+)", code)):
            pytest.importorskip(package)
        if code.startswith(">>>"):
            test = doctest.DocTestParser().get_doctest(code, {}, page.name, str(page), line)
            test.globs = namespace
            assert not runner.run(test, clear_globs=False).failed
        else:
            exec(compile("\n" * line + code, page, "exec"), namespace)


@every_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
