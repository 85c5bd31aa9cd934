"""Gives `inspect.signature` the parameters of native functions and methods."""

import ast
import re
from inspect import Parameter, Signature
from typing import Any

from . import _core


def _signature(function: Any) -> Signature:
    text, _, defaults = function.__nb_signature__[0]
    # nanobind writes a default as a backslash and its place in a tuple.
    tree: Any = ast.parse(re.sub(r"\\=?(\d+)", r"_[\1]", text) + ": ...").body[0]
    given = tree.args

    def parameter(argument: ast.arg, kind: Any, default: Any = None) -> Parameter:
        value: Any = Parameter.empty
        if default is not None:
            listed = isinstance(default, ast.Subscript)
            value = defaults[default.slice.value] if listed else ast.literal_eval(default)
        annotation = ast.unparse(argument.annotation) if argument.annotation else Parameter.empty
        return Parameter(argument.arg, kind, default=value, annotation=annotation)

    kinds = [Parameter.POSITIONAL_ONLY] * len(given.posonlyargs) + [
        Parameter.POSITIONAL_OR_KEYWORD
    ] * len(given.args)
    usual = [None] * (len(kinds) - len(given.defaults)) + given.defaults
    parameters = list(map(parameter, given.posonlyargs + given.args, kinds, usual))
    if given.vararg:
        parameters.append(parameter(given.vararg, Parameter.VAR_POSITIONAL))
    for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        parameters.append(parameter(argument, Parameter.KEYWORD_ONLY, default))
    if given.kwarg:
        parameters.append(parameter(given.kwarg, Parameter.VAR_KEYWORD))
    return Signature(parameters, return_annotation=ast.unparse(tree.returns))


def _without_self(method: Any) -> Signature:
    signature = _signature(method)
    return signature.replace(parameters=list(signature.parameters.values())[1:])


def install() -> None:
    bound = _core.DType("bool").__hash__
    for function, read in (
        (_core.asarray, _signature),
        (_core.Array.item, _signature),
        (bound, _without_self),
    ):
        _core._add_to_type(type(function), "__signature__", property(read))
