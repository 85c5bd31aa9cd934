"""Arrays in files. NumPy reads and writes .npy and .npz, once their lengths have been checked."""

import io
import math
import os
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

import numpy as np
from numpy.lib import format as npy

from . import _core, _mirror, _params, _safetensors
from ._core import Array
from ._streams import EmptyFileError, File, Reader, is_path, loading, require_names, write_to

__all__ = ["load", "save", "savez", "savez_compressed"]


def load(
    file: File,
    mmap_mode: Literal["r", "r+", "w+", "c"] | None = None,
    allow_pickle: bool = False,
    fix_imports: bool = True,
    encoding: Literal["ASCII", "latin1", "bytes"] = "ASCII",
    *,
    max_header_size: int = 10_000,
) -> Any:
    """Reads what `numpy.load` does, and also safetensors and MXNet's .params.

    It takes a path or a binary file object, and goes by the first bytes. A missing or damaged file
    raises OSError.
    """
    if encoding not in ("ASCII", "latin1", "bytes"):
        raise ValueError(f"load: the encoding is 'ASCII', 'latin1' or 'bytes', not {encoding!r}")
    options: dict[str, Any] = {
        "allow_pickle": allow_pickle,
        "pickle_kwargs": {"encoding": encoding, "fix_imports": fix_imports},
        "max_header_size": max_header_size,
    }
    named = is_path(file, "load", "read")
    stream: Any = file
    with ExitStack() as opened:
        if named:
            stream = opened.enter_context(Path(os.fsdecode(stream)).open("rb"))
        name = getattr(stream, "name", "the file")
        with loading(name):
            source = Reader(stream)
            start = source.preview(9)
        if not start:
            raise EmptyFileError(f"load: {name}: no data is left")
        is_safetensors = start[4:] == b"\0\0\0\0{"  # Its header's length may be MXNet's magic.
        is_params = start.startswith(_params.MAGIC)
        if (is_safetensors or is_params) and mmap_mode not in (None, "r", "c"):
            raise ValueError(f"load: {name}: only a .npy file can be mapped for writing")
        with loading(name):
            if is_safetensors:
                return _safetensors.read(source)
            if is_params:
                return _params.read(source)
            if start.startswith((b"PK\3\4", b"PK\5\6")):
                if (seekable := source.for_numpy()) is source:
                    return NpzFile(io.BytesIO(start + stream.read()), **options)
                archive = NpzFile(seekable, own_fid=named, **options)
                opened.pop_all()
                return archive
            is_npy = start.startswith(npy.MAGIC_PREFIX)
            if is_npy and not mmap_mode:
                return _read_npy(source, **options)
            if not is_npy and not allow_pickle:
                raise ValueError(
                    "it is not a .npy, .npz, safetensors or MXNet file; if it is a pickle that you "
                    "trust, give allow_pickle=True"
                )
        whole = file if named else source.for_numpy()
    return np.load(
        whole, mmap_mode, allow_pickle, fix_imports, encoding, max_header_size=max_header_size
    )


class NpzFile(np.lib.npyio.NpzFile):
    """NumPy's archive, with Plait's arrays. It reads a member anew at each access."""

    max_header_size: int

    def __getitem__(self, key: str) -> Any:
        if key not in self or self.zip is None:
            return super().__getitem__(key)
        try:
            entry = self.zip.getinfo(key + ".npy")
        except KeyError:
            entry = self.zip.getinfo(key)
        with loading(f"{self.zip.filename or 'the file'}: {key!r}"), self.zip.open(entry) as member:
            source = Reader(member, entry.file_size)
            if source.preview(len(npy.MAGIC_PREFIX)) != npy.MAGIC_PREFIX:
                return super().__getitem__(key)
            return _read_npy(source, self.allow_pickle, self.pickle_kwargs, self.max_header_size)


def _read_npy(source: Reader, allow_pickle: bool, pickle_kwargs: Any, max_header_size: int) -> Any:
    # NumPy reads a header before it looks at its length, and allocates before it looks for data.
    short = npy.read_magic(io.BytesIO(source.preview(8))) == (1, 0)
    start = 10 if short else 12
    length = int.from_bytes(source.preview(start)[8:], "little")
    source.require(start + length, "the header")
    if length > max_header_size and not allow_pickle:
        raise ValueError(f"the header has {length} bytes, but max_header_size is {max_header_size}")
    read_header = npy.read_array_header_1_0 if short else npy.read_array_header_2_0
    shape, _, dtype = read_header(io.BytesIO(source.preview(start + length)[8:]), length)
    if not dtype.hasobject:
        size = math.prod(shape) * dtype.itemsize
        source.require(start + length + size, f"an array of shape {shape} and dtype {dtype}")
        _core.empty(size, "uint8")  # It takes no memory, but refuses what is above the limit.

    return _adopted(
        source.for_numpy(), allow_pickle, pickle_kwargs, max_header_size=max_header_size
    )


def _read_values(*args: Any, **kwargs: Any) -> Any:
    """Reads an array, with booleans as 0 or 1 and numbers in this machine's byte order."""
    values = npy.read_array(*args, **kwargs)
    if values.dtype.kind == "b":
        np.minimum(values.view(np.uint8), 1, out=values.view(np.uint8))
    elif values.dtype.kind in "iufc" and not values.dtype.isnative:
        return values.byteswap(inplace=True).view(values.dtype.newbyteorder())
    return values


_adopted = _mirror.make("numpy.load", _read_values)


def save(
    file: File,
    arr: Any,
    allow_pickle: bool = True,
    *,
    format: Literal["npy", "npz", "safetensors"] | None = None,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes what `numpy.save` does, and also a dict of arrays as .npz or safetensors.

    A dict's format follows the name's suffix, and is otherwise .npz. Without `format`, a name gets
    the suffix if it lacks it. A failed save leaves the old file at a path as it was. `metadata` is
    for safetensors, and is by default what the dict was loaded with.
    """
    target: Any = file
    named = is_path(file, "save", "write")
    name = os.fsdecode(target) if named else str(getattr(file, "name", ""))
    is_dict = isinstance(arr, Mapping)
    chosen = format or ("npz" if is_dict and not name.endswith(".npy") else "npy")
    if format is None and is_dict and name.lower().endswith(".safetensors"):
        chosen = "safetensors"
    elif format is None and named and not name.endswith(f".{chosen}"):
        target = f"{name}.{chosen}"
        # NumPy's programs go on to load the .npy file of a dict.
        for older in name, f"{name}.npy":
            if older != target and Path(older).is_file():
                raise FileExistsError(
                    f"save: this would write {target!r}, and leave the older {older!r} to be "
                    f"loaded by mistake; remove that, give the suffix, or give format={chosen!r}"
                )
    if chosen not in ("npy", "npz", "safetensors"):
        raise ValueError(f"save: the format is 'npy', 'npz' or 'safetensors', not {format!r}")
    if metadata is not None and chosen != "safetensors":
        raise ValueError(f"save: only safetensors has metadata, and .{chosen} does not")
    if chosen == "npy":
        return write_to(target, partial(_write_npy, arr, allow_pickle))
    if not is_dict:
        raise ValueError(f"save: one array is written as .npy; for {format}, give a dict")
    require_names(arr)
    if chosen == "npz":
        return write_to(target, partial(_write_npz, arr, zipfile.ZIP_STORED, allow_pickle))
    if metadata is None and isinstance(arr, _safetensors.Tensors):
        metadata = arr.metadata
    return write_to(target, lambda stream: _safetensors.write(stream, arr, metadata))


def savez(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Writes a .npz file, as NumPy does. A failed save leaves the old file as it was."""
    _savez(file, args, kwds, zipfile.ZIP_STORED, allow_pickle)


def savez_compressed(file: File, *args: Any, allow_pickle: bool = True, **kwds: Any) -> None:
    """Writes a compressed .npz file. A failed save leaves the old file as it was."""
    _savez(file, args, kwds, zipfile.ZIP_DEFLATED, allow_pickle)


def _savez(
    file: Any, args: tuple[Any, ...], named: dict[str, Any], compression: int, allow_pickle: bool
) -> None:
    numbered = {f"arr_{number}": x for number, x in enumerate(args)}
    if twice := numbered.keys() & named.keys():
        raise ValueError(f"savez: {min(twice)} is both a keyword and the name of an unnamed array")
    if is_path(file, "savez", "write"):
        file = os.fsdecode(file).removesuffix(".npz") + ".npz"
    write_to(file, partial(_write_npz, named | numbered, compression, allow_pickle))


# NumPy writes a shared view of the array. That waits only for writers, and copies nothing.
_write_view = _mirror.make(
    "numpy.save", lambda file, x, allowed: npy.write_array(file, np.asanyarray(x), None, allowed)
)


def _write_npy(x: Any, allow_pickle: bool, file: IO[bytes]) -> None:
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):  # NumPy would pickle it.
        x = _core.asarray(x)
    if isinstance(x, Array) and x.dtype == "bfloat16":
        raise TypeError("save: .npy and .npz have no bfloat16; use astype, or a .safetensors file")
    _write_view(file, x, allow_pickle)


def _write_npz(
    arrays: Mapping[str, Any], compression: int, allow_pickle: bool, file: IO[bytes]
) -> None:
    with zipfile.ZipFile(file, "w", compression) as archive:
        for key, x in arrays.items():
            with archive.open(key + ".npy", "w", force_zip64=True) as member:
                _write_npy(x, allow_pickle, member)
