"""Benchmarks: ``python -m bench --help``. They need PyTorch, and time whichever peers are here."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
