"""MXNet's .params format: a list of dense arrays, and then their names."""

import struct
from collections.abc import Sequence
from typing import IO

from ._core import Array, DType
from ._streams import Reader, write_elements

MAGIC = struct.pack("<Q", 0x112)

# Each array starts with its version. The oldest start with their rank instead, and have lengths of
# 32 bits. Version 1 has lengths of 64 bits, 2 adds the kind of storage, and 3 allows rank 0.
_VERSION_1, _VERSION_2, _VERSION_3 = range(0xF993FAC8, 0xF993FACB)
_DENSE = 0
_SPARSE = {1: "row_sparse", 2: "csr"}
_FIRST_CPU = 1, 0
_MOST_AXES = 32

_DTYPES = {0: "float32", 1: "float64", 2: "float16", 3: "uint8", 4: "int32", 5: "int8"}
_DTYPES |= {6: "int64", 7: "bool", 12: "bfloat16"}
_CODES = {name: code for code, name in _DTYPES.items()}
_DTYPES |= {8: "int16", 9: "uint16", 10: "uint32", 11: "uint64"}  # MXNet 1.9 cannot open these.


def read(source: Reader) -> list[Array | None] | dict[str, Array | None]:
    """A dict if the file has names. `None` stands for an array that was never given a shape."""
    _, _, count = source.unpack("3Q", "the header")
    source.require(4 * count, f"a list of {count} arrays")
    arrays = [_read_array(source, f"array {number}") for number in range(count)]
    (named,) = source.unpack("Q", "the number of names")
    if named == 0:
        return arrays
    if named != count:
        raise ValueError(f"it has {count} arrays, but {named} names")
    return {source.take(source.unpack("Q", "a name")[0], "a name").decode(): x for x in arrays}


def _read_array(source: Reader, what: str) -> Array | None:
    (version,) = source.unpack("I", what)
    if version in (_VERSION_2, _VERSION_3):
        (storage,) = source.unpack("i", what)
        if storage != _DENSE:
            raise ValueError(
                f"{what} has the storage type {_SPARSE.get(storage, storage)}, but only dense "
                "arrays can be read; convert it with tostype('default') in MXNet"
            )
    versioned = version in (_VERSION_1, _VERSION_2, _VERSION_3)
    (rank,) = source.unpack("i", what) if versioned else (version,)
    if rank == (-1 if version == _VERSION_3 else 0):
        return None
    if not 0 <= rank <= _MOST_AXES:
        raise ValueError(f"{what} has an unknown version, or claims {rank} axes")
    shape = source.unpack(f"{rank}q" if versioned else f"{rank}I", what)
    _, _, code = source.unpack("3i", what)  # After the device that it was on.
    if code not in _DTYPES:
        raise ValueError(f"{what} has the unknown dtype {code}")
    return source.array(shape, DType(_DTYPES[code]), what)


def write(file: IO[bytes], arrays: Sequence[Array], names: Sequence[str]) -> None:
    """Writes version 2, in which each array needs an axis. `names` may be empty."""
    file.write(MAGIC + struct.pack("<2Q", 0, len(arrays)))
    for x in arrays:
        if x.dtype.name not in _CODES:
            raise TypeError(f"save: MXNet has no {x.dtype}; convert the array with astype")
        fields = _VERSION_2, _DENSE, x.ndim, *x.shape, *_FIRST_CPU, _CODES[x.dtype.name]
        file.write(struct.pack(f"<I2i{x.ndim}q3i", *fields))
        write_elements(file, x)
    file.write(struct.pack("<Q", len(names)))
    for name in map(str.encode, names):
        file.write(struct.pack("<Q", len(name)) + name)
