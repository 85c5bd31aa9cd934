"""NumPy's public names as Plait's. What Plait has no version of runs in NumPy, on shared views."""

import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import numpy as np

from . import _core
from ._core import Array
from ._operators import ELEMENTWISE, OPERATORS, VERSIONS, Version

_ALL = 1 << 30
# These write their first argument.
_IN_PLACE = "at copyto fill_diagonal place put put_along_axis putmask"
_METHODS_IN_PLACE = "fill partition put setfield sort"
# These may write any, or have a function of the user's do so.
_WRITERS = "apply_along_axis apply_over_axes nditer nested_iters shuffle"
# These look only at the layout of their first argument, and the next at those of all.
_OF_A_LAYOUT = """array_split as_strided diagonal dsplit fliplr flipud hsplit imag
iscomplexobj isfortran isrealobj isscalar matrix_transpose moveaxis ndim real rollaxis rot90 shape
size sliding_window_view split view vsplit"""
_OF_LAYOUTS = "atleast_1d atleast_2d atleast_3d broadcast_arrays may_share_memory shares_memory"
_UNREAD = dict.fromkeys(_OF_A_LAYOUT.split(), 1) | dict.fromkeys(_OF_LAYOUTS.split(), _ALL)


def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter] | None:
    try:
        return list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):  # Before NumPy 2.4, its C functions do not say.
        return None


def _effects(function: Callable[..., Any], name: str) -> tuple[int | None, int | None]:
    """The place of the first positional argument that it writes, and how many may be given before
    one asks it to write the first."""
    if isinstance(function, np.ufunc):
        return function.nin, None
    if name in _WRITERS.split():
        return 0, None
    if name in _IN_PLACE.split():
        return None, 0
    if (parameters := _parameters(function)) is None:
        return 1, None
    places = {
        p.name: i if p.kind <= p.POSITIONAL_OR_KEYWORD else _ALL for i, p in enumerate(parameters)
    }
    spoils = "copy" if name in ("nan_to_num", "fix_invalid") else "overwrite_input"
    return places.get("out"), places.get(spoils)


def make(
    title: str,
    numpys: Any,
    version: Version | None = None,
    *,
    out: int | None = None,
    in_place: int | None = None,
    unread: int = 0,
) -> Any:
    """A function that tries `version`, and else calls NumPy's function, or its method of a name."""
    parameters = (version and version.function and _parameters(version.function)) or []
    return _core._function(
        title,
        numpys,
        out,
        in_place,
        unread,
        title.endswith(".shuffle"),
        OPERATORS.get(numpys),
        version and version.function,
        version.role if version else "any",
        sum(
            _ALL if p.kind == p.VAR_POSITIONAL else p.kind <= p.POSITIONAL_OR_KEYWORD
            for p in parameters
        ),
        next((i for i, p in enumerate(parameters) if p.name == "dtype"), _ALL),
        frozenset(p.name for p in parameters if p.kind != p.POSITIONAL_ONLY),
    )


def method(name: str, version: Version | None = None) -> Any:
    """The method of `Array` that has this name in NumPy."""
    in_place = 0 if name in _METHODS_IN_PLACE.split() else 1 if name == "byteswap" else None
    made = make(
        f"numpy.ndarray.{name}",
        name,
        version,
        out=1 if name.startswith("conj") else 2,  # No other has `out` before its third place.
        in_place=in_place,
        unread=_UNREAD.get(name, 0),
    )
    model = next(
        getattr(kind, name) for kind in (np.ndarray, np.float64, np.int64) if hasattr(kind, name)
    )
    vars(made).update(__name__=name, __doc__=model.__doc__, __wrapped__=model)
    return made


def elementwise(name: str) -> Callable[..., Any]:
    """An operator that NumPy has no function for."""
    return lambda *inputs: _core._apply(name, *inputs)


_functions: dict[Any, Any] = {}


def function(numpys: Any) -> Any:
    """Plait's counterpart of one of NumPy's functions."""
    if numpys in _functions:
        return _functions[numpys]
    name = getattr(numpys, "__name__", type(numpys).__name__)
    owner = getattr(numpys, "__self__", None)
    home = getattr(numpys, "__module__", None) or "numpy"
    title = f"numpy.{owner.__name__}.{name}" if isinstance(owner, np.ufunc) else f"{home}.{name}"
    out, in_place = _effects(numpys, name)
    # Those of `numpy.ma` and the like have the same names, and make more than views.
    unread = (
        _UNREAD.get(name, 0) if home in ("numpy", "numpy.linalg", "numpy.lib.stride_tricks") else 0
    )
    made = make(title, numpys, VERSIONS.get(numpys), out=out, in_place=in_place, unread=unread)
    vars(made).update(__name__=name, __doc__=numpys.__doc__, __wrapped__=numpys)
    return _functions.setdefault(numpys, made)


def _attribute(self: Any, name: str) -> Any:
    """Such as a ufunc's `nin` and `reduce`."""
    if name.startswith("_") and name not in ("__qualname__",):
        raise AttributeError(name)
    value = getattr(self.__wrapped__, name)
    return vars(self).setdefault(name, function(value)) if callable(value) else value


class Alike(type):
    """For a subclass that stands for its base in `isinstance`, where `kinds` says what counts."""

    kinds: tuple[type, ...]

    def __instancecheck__(cls, instance: object) -> bool:
        if "kinds" not in vars(cls):  # A user's subclass of it.
            return super().__instancecheck__(instance)
        return isinstance(instance, cls.kinds) and not isinstance(instance, np.generic)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return (
            issubclass(subclass, cls.kinds)
            if "kinds" in vars(cls)
            else super().__subclasscheck__(subclass)
        )

    def __eq__(cls, other: object) -> bool:
        return other is cls or any(other is kind for kind in vars(cls).get("kinds", ()))

    __hash__ = type.__hash__


class ndarray(np.ndarray[Any, Any], metaclass=Alike):  # noqa: N801
    """The type of Plait's arrays and of NumPy's, for `isinstance`, annotations and subclasses."""

    __module__ = "plait"
    kinds = Array, np.ndarray

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if cls is ndarray:
            return function(np.ndarray)(*args, **kwargs)
        return super().__new__(cls, *args, **kwargs)


class _Indexed:
    """Such as `mgrid`, which makes arrays from what is in its brackets."""

    def __init__(self, name: str) -> None:
        self._get = make(f"numpy.{name}", getattr(np, name).__getitem__)

    def __getitem__(self, key: Any) -> Any:
        return self._get(key)


def _counterpart(source: ModuleType, name: str) -> Any:
    value = getattr(source, name)
    if isinstance(value, ModuleType):
        public = value.__name__.startswith("numpy.") and "._" not in value.__name__
        return importlib.import_module("plait" + value.__name__[5:]) if public else value
    if source is np and name in ("c_", "mgrid", "ogrid", "r_"):
        return _Indexed(name)
    if value is np.nditer or value is np.finfo:  # These classes must be given NumPy's arrays.
        return function(value)
    is_function = (
        callable(value) and not isinstance(value, type) and source.__name__ != "numpy.typing"
    )
    return function(value) if is_function else value


def serve(namespace: dict[str, Any], source: ModuleType) -> None:
    """Gives a module, by its globals, the public names of one of NumPy's that it lacks."""

    def resolve(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        return namespace.setdefault(name, _counterpart(source, name))

    public = [name for name in getattr(source, "__all__", dir(source)) if name[0] != "_"]
    namespace.setdefault("__path__", [])  # So that its submodules can be imported.
    namespace["__all__"] = public
    namespace["__getattr__"] = resolve
    namespace["__dir__"] = lambda: sorted({*namespace, *(n for n in dir(source) if n[0] != "_")})


class _Importer:
    """Has `import plait.linalg` and the like work, for each of NumPy's public modules."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> ModuleSpec | None:
        if not name.startswith("plait.") or "._" in name:
            return None
        try:
            found = importlib.util.find_spec("numpy" + name[5:])
        except ModuleNotFoundError:
            return None
        return found and ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        source = importlib.import_module("numpy" + module.__name__[5:])
        module.__doc__ = source.__doc__
        serve(vars(module), source)


def install() -> None:
    kind = _core._Function
    kind.__getattr__ = _attribute
    kind.__repr__ = lambda self: f"<plait's {self.__wrapped__!r}>"
    # A class of the user's gets NumPy's function through its protocols, and compares it with ours.
    kind.__eq__ = lambda self, other: other is self or vars(self).get("__wrapped__") == other
    kind.__hash__ = lambda self: hash(vars(self).get("__wrapped__"))
    kind.__reduce__ = lambda self: (function, (self.__wrapped__,))
    # pandas and others ask whether a function is a ufunc.
    as_ufunc = property(
        lambda f: np.ufunc if type(vars(f).get("__wrapped__")) is np.ufunc else kind
    )
    _core._add_to_type(kind, "__class__", as_ufunc)
    _core._ufuncs.update({ufunc: function(ufunc) for ufunc in (*ELEMENTWISE, np.fabs, np.matmul)})
    if not any(isinstance(finder, _Importer) for finder in sys.meta_path):
        sys.meta_path.append(_Importer())
