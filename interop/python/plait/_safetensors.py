"""The safetensors format: a JSON header, and then the tensors' bytes.

Its own library copies a file whole to read or write bfloat16, or to use a file object.
"""

import json
import math
from collections.abc import Mapping
from typing import IO, Any, NamedTuple

import numpy as np

from . import _core
from ._core import Array, DType
from ._streams import Reader, write_elements

_LONGEST_HEADER = 100_000_000  # The format's own limit.
_METADATA = "__metadata__"
_DTYPES = {"BOOL": "bool", "BF16": "bfloat16", "C64": "complex64"}
_DTYPES |= {f"F{bits}": f"float{bits}" for bits in (16, 32, 64)}
_DTYPES |= {
    f"{kind[0].upper()}{n}": f"{kind}{n}" for kind in ("int", "uint") for n in (8, 16, 32, 64)
}
_CODES = {name: code for code, name in _DTYPES.items()}


class RawTensor(NamedTuple):
    """A tensor of a dtype that Plait lacks, such as "F8_E4M3", as the file has it."""

    dtype: str
    shape: tuple[int, ...]
    data: bytes


class Tensors(dict[str, Any]):
    """The contents of a safetensors file. `save` writes its metadata too."""

    metadata: dict[str, str] | None = None


def read(source: Reader) -> Tensors:
    (length,) = source.unpack("Q", "the header")
    if length > _LONGEST_HEADER:
        raise ValueError(
            f"the header has {length} bytes, but at most {_LONGEST_HEADER} are allowed"
        )
    header = json.loads(source.take(length, "the header").decode(), object_pairs_hook=_unique)
    metadata = header.pop(_METADATA, None)
    found: dict[str, Array | RawTensor] = {}
    position = 0
    for begin, end, name, code, shape in sorted(_entry(*item) for item in header.items()):
        if begin != position or end < begin:
            raise ValueError(
                f"{name!r} is at bytes {begin} to {end}, but should start at {position}"
            )
        position = end
        if code not in _DTYPES:
            found[name] = RawTensor(code, shape, source.take(end - begin, repr(name)))
            continue
        dtype = DType(_DTYPES[code])
        if math.prod(shape) * dtype.itemsize != end - begin:
            raise ValueError(f"{name!r} has {end - begin} bytes, which is not {shape} of {code}")
        found[name] = source.array(shape, dtype, repr(name))
    tensors = Tensors(sorted(found.items()))
    tensors.metadata = metadata
    return tensors


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) != len(pairs):
        raise ValueError("the header has a name twice")
    return found


def _entry(name: str, fields: Any) -> tuple[int, int, str, str, tuple[int, ...]]:
    match fields:
        case {"dtype": str(code), "shape": [*shape], "data_offsets": [int(begin), int(end)]}:
            if all(type(extent) is int for extent in shape):
                return begin, end, name, code, tuple(shape)
    raise ValueError(f"the header lacks the dtype, shape or offsets of {name!r}")


def _as_array(x: Any) -> Array:
    dtype = x.dtype.name if isinstance(x, np.ndarray) else None  # The name has no byte order.
    return _core.asarray(x, dtype)


def write(file: IO[bytes], values: Mapping[str, Any], metadata: Mapping[str, str] | None) -> None:
    header: dict[str, Any] = {} if metadata is None else {_METADATA: dict(metadata)}
    if not all(isinstance(text, str) for pair in (metadata or {}).items() for text in pair):
        raise TypeError(f"save: the metadata's names and values must be text, not {metadata!r}")
    tensors = {k: x if isinstance(x, RawTensor) else _as_array(x) for k, x in values.items()}
    # With the widest elements first, every tensor is aligned.
    order = sorted(tensors.items(), key=lambda item: -getattr(item[1].dtype, "itemsize", 1))
    end = 0
    for name, x in order:
        if isinstance(x, RawTensor):
            code, size = x.dtype, len(x.data)
        else:
            code, size = _CODES.get(x.dtype.name, ""), x.size * x.dtype.itemsize
        if not code or name == _METADATA:
            raise TypeError(f"save: safetensors cannot hold {name!r} of {x.dtype}; use a .npz file")
        header[name] = {"dtype": code, "shape": x.shape, "data_offsets": (end, end + size)}
        end += size
    text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, x in order:
        if isinstance(x, RawTensor):
            file.write(x.data)
        else:
            write_elements(file, x)
