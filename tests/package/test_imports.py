"""What the package imports, and which way."""

import ast
import subprocess
import sys

import pytest

import gpuauc
from tests.arrays import CHECKOUT

# From the bottom up. A part may import itself and those before it; a new one must be listed.
LAYERS = [
    "_torch",
    "_warnings",
    "_progress",
    "_backends",
    "_ranking",
    "_inputs",
    "_metrics",
    "_intervals",
    "_evaluation",
    "_pairs",
    "_grouped",
    "_streams",
    "_aupro",
    "_ranks",
    "_old_pickles",
    "__init__",
    "distributed",
    "torchmetrics",
    "recipes",
    "plot",
    "cli",
    "__main__",
]
SOURCES = sorted((CHECKOUT / "gpuauc").rglob("*.py"))


def imported_names(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"a relative import in {path}"
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def layer(part):
    is_public_name = part in ("", "__version__", *gpuauc.__all__)
    return LAYERS.index("__init__" if is_public_name else part.removesuffix(".py"))


@pytest.mark.parametrize("path", SOURCES, ids=lambda path: str(path.relative_to(CHECKOUT)))
def test_imports_point_down(path):
    parts = path.relative_to(CHECKOUT / "gpuauc").parts
    own = layer(parts[0])
    for name in imported_names(path):
        package, part, *_ = [*name.split("."), ""]
        if package == "gpuauc":
            assert layer(part) <= own, f"{name} is in a higher layer"
        if package.startswith("cupy"):
            assert parts[:2] == ("_backends", "cuda"), "only the CUDA backend may import CuPy"


def test_importing_and_a_small_call_load_only_numpy():
    script = """
import sys, numpy
before = set(sys.modules)
import gpuauc
gpuauc.roc_auc_score([0, 1], [0.1, 0.2])
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(*loaded - sys.stdlib_module_names - {"numpy"})
"""
    output = subprocess.check_output([sys.executable, "-c", script], cwd=CHECKOUT, text=True)
    assert [name for name in output.split() if not name.startswith("_")] == ["gpuauc"]


@pytest.mark.parametrize("name", [name for name in gpuauc.__all__ if name != "__version__"])
def test_every_public_name_is_documented(name):
    docstring = getattr(gpuauc, name).__doc__
    assert docstring
    assert not docstring.startswith(f"{name}(")  # what a tuple or a dataclass gets without one


def test_the_warning_is_a_user_warning():
    assert issubclass(gpuauc.UndefinedMetricWarning, UserWarning)
