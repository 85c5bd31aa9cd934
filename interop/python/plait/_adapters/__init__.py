"""Introduces `Array` to libraries that do not go by its protocols alone, once they are imported."""

import importlib
import sys
import threading
import warnings
from collections.abc import Callable
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import ModuleType
from typing import Any

_ADAPTERS = {
    "dask.array": "plait._adapters.dask",
    "distributed.protocol": "plait._adapters.distributed",
    "einops": "plait._adapters.einops",
    "numpy.random": "plait._adapters.numpy_random",
    "pandas": "plait._adapters.pandas",
    "xarray": "plait._adapters.xarray",
}


def _adapt(name: str) -> None:
    try:
        importlib.import_module(_ADAPTERS[name])
    except Exception as error:  # A newer library must still be importable.
        warnings.warn(f"plait: {name} cannot be told about Plait's arrays: {error!r}", stacklevel=2)


class _Watcher:
    """A finder that leaves the finding to the others."""

    def __init__(self) -> None:
        self._searches: set[tuple[int, str]] = set()  # Each is a thread and a module's name.

    def find_spec(
        self, name: str, path: Any, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        search = threading.get_ident(), name
        if name not in _ADAPTERS or search in self._searches:
            return None
        # The earlier finders have declined, and one of them may be asking us. If a tool has wrapped
        # us, our place is unknown, and the search comes back here.
        first = sys.meta_path.index(self) + 1 if self in sys.meta_path else 0
        others = (finder for finder in sys.meta_path[first:] if hasattr(finder, "find_spec"))
        self._searches.add(search)
        try:
            spec = next(filter(None, (each.find_spec(name, path, target) for each in others)), None)
        finally:
            self._searches.remove(search)
        if spec is not None and type(spec.loader) is SourceFileLoader:
            spec.loader = _Loader(spec.loader.name, spec.loader.path)
        return spec


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _adapt(self.name)


def install() -> None:
    if not any(isinstance(finder, _Watcher) for finder in sys.meta_path):
        sys.meta_path.insert(0, _Watcher())
    for name in _ADAPTERS.keys() & sys.modules.keys():
        _adapt(name)


def on_own_device(source: Any, export: Callable[..., Any]) -> Callable[..., Any]:
    """PyTorch exports a CUDA tensor only while its device is the current one."""
    torch = sys.modules.get("torch")
    if torch is None or not isinstance(source, torch.Tensor):
        return export

    def switched(**options: Any) -> Any:
        with torch.cuda.device(source.device):
            return export(**options)

    return switched
