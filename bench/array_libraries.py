"""The array libraries, behind the Array API's names. They are found at run time."""

import importlib
import itertools
from collections.abc import Callable
from typing import Any


class Library:
    """One that computes each operator before it returns, as NumPy does."""

    def __init__(self, module: str = "numpy") -> None:
        self.module: Any = importlib.import_module(module)

    def __getattr__(self, name: str) -> Any:
        found = getattr(self.module, name)
        setattr(self, name, found)
        return found

    def take_in(self, values: Any) -> Any:
        return self.module.asarray(values.copy())

    def prepared(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        """`compute` for this library, returning once its results are in memory."""
        return lambda *inputs: compute(self, *inputs)

    def shared(self, x: Any) -> Any:
        """Marks a value that is used twice."""
        return x

    def set_interior(self, target: Any, values: Any) -> Any:
        target[1:-1, 1:-1] = values
        return target

    def set_marked(self, target: Any, mask: Any, values: Any) -> Any:
        target[mask] = values
        return target


class Plait(Library):
    def __init__(self) -> None:
        super().__init__("plait")

    def prepared(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        wait_all = self.module.wait_all

        def run(*inputs: Any) -> Any:
            results = compute(self, *inputs)
            wait_all()
            return results

        return run


class Torch(Library):
    def __init__(self) -> None:
        super().__init__("torch")
        torch = self.module
        self.max, self.copy, self.astype = torch.amax, torch.clone, torch.Tensor.to
        self.sort = lambda x: torch.sort(x).values


class Jax(Library):
    def __init__(self) -> None:
        self.jax: Any = importlib.import_module("jax")
        self.jax.config.update("jax_enable_x64", True)
        super().__init__("jax.numpy")

    def prepared(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        compiled = self.jax.jit(super().prepared(compute))
        return lambda *inputs: self.jax.block_until_ready(compiled(*inputs))

    def set_interior(self, target: Any, values: Any) -> Any:
        return target.at[1:-1, 1:-1].set(values)


class Numba(Library):
    """NumPy's arrays, for the suites that have loops to compile."""


class Text:
    """An expression for numexpr, with the arrays and numbers that it names."""

    def __init__(self, text: str, names: dict[str, Any]) -> None:
        self.text, self.names = text, names

    @staticmethod
    def of(value: Any) -> "Text":
        if isinstance(value, Text):
            return value
        name = f"v{id(value)}"
        return Text(name, {name: value})

    @staticmethod
    def combined(form: str, *values: Any) -> "Text":
        parts = [Text.of(value) for value in values]
        names = dict(itertools.chain.from_iterable(part.names.items() for part in parts))
        return Text(form.format(*(part.text for part in parts)), names)

    def __getitem__(self, key: Any) -> "Text":
        return Text.of(self.value()[key])

    def __neg__(self) -> "Text":
        return Text.combined("(-{})", self)

    def __pow__(self, exponent: float) -> "Text":
        return Text.combined(f"({{}} ** {exponent})", self)  # numexpr expands a literal one.

    def value(self, out: Any = None) -> Any:
        if out is None and self.text in self.names:
            return self.names[self.text]
        # Names in order of use, so that numexpr finds its compiled form again.
        text, names = self.text, {}
        real = next(value.dtype.type for value in self.names.values() if hasattr(value, "dtype"))
        for index, (name, value) in enumerate(self.names.items()):
            text = text.replace(name, f"a{index}")
            names[f"a{index}"] = value if hasattr(value, "dtype") else real(value)
        return importlib.import_module("numexpr").evaluate(text, names, out=out, casting="unsafe")


for _name, _sign in {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "gt": ">"}.items():
    _form = f"({{}} {_sign} {{}})"
    setattr(Text, f"__{_name}__", lambda a, b, form=_form: Text.combined(form, a, b))
    setattr(Text, f"__r{_name}__", lambda b, a, form=_form: Text.combined(form, a, b))


class Numexpr(Library):
    """Each statement is one call. NumPy does the reductions, which is quicker."""

    def __getattr__(self, name: str) -> Any:
        if name in ("sum", "mean", "max", "copy"):
            return lambda x, **options: Text.of(getattr(self.module, name)(x.value(), **options))
        return lambda *inputs: Text.combined(f"{name}({', '.join(['{}'] * len(inputs))})", *inputs)

    def prepared(self, compute: Callable[..., Any]) -> Callable[..., Any]:
        def run(*inputs: Any) -> Any:
            results = compute(self, *map(Text.of, inputs))
            return (
                tuple(map(Text.value, results)) if isinstance(results, tuple) else results.value()
            )

        return run

    def shared(self, x: Any) -> Any:
        return Text.of(x.value())

    def set_interior(self, target: Any, values: Any) -> Any:
        values.value(out=target.value()[1:-1, 1:-1])
        return target


LIBRARIES: dict[str, Callable[[], Library]] = {
    "numpy": Library,
    "plait": Plait,
    "torch": Torch,
    "jax": Jax,
    "numba": Numba,
    "numexpr": Numexpr,
}
