"""Run the blocks of docs/recipes.md."""

import re

import numpy as np

from tests.arrays import CHECKOUT

N_ROWS = 1001  # which two ranks cannot share equally, nor in as many batches of 50


def run(heading, number=0, **names):
    """The names that a section's block leaves behind, given those that it needs."""
    page = (CHECKOUT / "docs" / "recipes.md").read_text(encoding="utf-8")
    section = page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]
    exec(re.findall(r"^```py\n(.*?)^```", section, re.DOTALL | re.MULTILINE)[number], names)
    return names


def make_rows(n_classes, seed=0):
    """Features that half give the class away, and the classes."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(n_classes, size=N_ROWS)
    return np.float32(rng.normal(size=(N_ROWS, 4)) + np.eye(4)[labels]), labels
