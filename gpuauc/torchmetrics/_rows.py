"""A store as a torchmetrics state, which wrappers and collections hand around, move and save."""

from __future__ import annotations

import copy
import io
import weakref
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from gpuauc._backends.select import HOST
from gpuauc._streams.accumulator import Accumulator
from gpuauc.torchmetrics._binned import BinnedStore
from gpuauc.torchmetrics._exact import ExactStore
from gpuauc.torchmetrics._queries import QueryStore
from gpuauc.torchmetrics._store import Store

# Checkpoints hold these names.
_KINDS: dict[str, type[Store]] = {"exact": ExactStore, "binned": BinnedStore, "queries": QueryStore}
_TEMPLATE = "template"


class Rows:
    """The one item of a metric's state ``rows``. It has no public methods; pickles name it."""

    __module__ = "gpuauc.torchmetrics"

    def __init__(self, store: Any) -> None:
        self._store = store
        self._writer: weakref.ref[Any] | None = None

    def _is_written_by_another(self, metric: Any) -> bool:
        """The metrics of a compute group share their rows. Only one may add each batch."""
        writer = self._writer() if self._writer else None
        if writer is None or self not in writer.rows:
            self._writer = weakref.ref(writer := metric)
        return writer is not metric

    # What torchmetrics does to the tensors in a state

    @property
    def shape(self) -> int:
        """Never the same as another's, or a collection would go on to compare them as tensors."""
        return id(self)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Free the GPU. The rows follow the next batch that is on one."""
        self._store = self._store.mapped(_on_host)
        return self

    cpu = cuda = type = to

    def is_floating_point(self) -> bool:
        return False

    is_complex = is_floating_point

    # Copies

    def __deepcopy__(self, memo: object) -> Rows:
        return Rows(self._store.mapped(copy.copy))

    def __getstate__(self) -> dict[str, Tensor]:
        return {"archive": encode(self._store)}

    def __setstate__(self, state: dict[str, Tensor]) -> None:
        Rows.__init__(self, decode(state["archive"]))


# A wrapper such as ``Running`` copies these into its own state dict.
torch.serialization.add_safe_globals([Rows])


def encode(store: Store) -> Tensor:
    """The bytes of an ``.npz`` archive, with a folder for each accumulator's saved arrays."""
    arrays: dict[str, Any] = {
        "kind": next(name for name, kind in _KINDS.items() if type(store) is kind),
        "device": store.template._stream.device,
    }
    if store.thresholds is not None:
        arrays["thresholds"] = store.thresholds.numpy()
    for folder, accumulator in {_TEMPLATE: store.template, **store.accumulators}.items():
        saved, _ = accumulator.__getstate__()
        arrays |= {f"{folder}/{name}": array for name, array in saved.items()}
    np.savez(archive := io.BytesIO(), **arrays)
    return torch.frombuffer(bytearray(archive.getbuffer()), dtype=torch.uint8)


def decode(tensor: Tensor) -> Store:
    file = io.BytesIO(tensor.to("cpu", torch.uint8).numpy().tobytes())
    with np.load(file, allow_pickle=False) as archive:
        arrays = dict(archive)
    kind, device = _KINDS[arrays.pop("kind").item()], arrays.pop("device").item()
    thresholds = torch.from_numpy(arrays.pop("thresholds")) if "thresholds" in arrays else None
    folders: dict[str, dict[str, Any]] = {}
    for path, array in arrays.items():
        folder, name = path.split("/")
        folders.setdefault(folder, {})[name] = array
    accumulators = {folder: Accumulator.__new__(Accumulator) for folder in folders}
    for folder, accumulator in accumulators.items():
        accumulator.__setstate__((folders[folder], device))
    store = kind(accumulators.pop(_TEMPLATE), thresholds)
    store.accumulators = accumulators
    return store


def _on_host(accumulator: Accumulator) -> Accumulator:
    if accumulator._stream.origin is HOST or accumulator._stream.device == "cpu":
        return accumulator
    moved = accumulator._empty_twin()
    moved._stream.absorb(accumulator._stream.state())
    return moved
