"""The bar that ``progress=True`` draws."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def progress_bar(
    title: str, total: int, unit: str, *, is_shown: bool
) -> Iterator[Callable[[int], object]]:
    """Yields a function that moves the bar on by so many units."""
    if not is_shown:
        yield lambda _: None
        return
    try:
        from tqdm import tqdm
    except ImportError as error:
        raise ImportError(
            "progress=True needs tqdm. Run: pip install 'gpuauc[progress]'"
        ) from error
    with tqdm(total=total, desc=title, unit=f" {unit}", unit_scale=total >= 10**6) as bar:
        yield bar.update
