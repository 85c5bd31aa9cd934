"""Binary files of any kind, for the readers and writers of every format."""

import io
import math
import os
import struct
import zipfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import numpy as np

from . import _core, _mirror
from ._core import Array, DType

File = str | bytes | os.PathLike[str] | os.PathLike[bytes] | IO[bytes]
_PIECE = 1 << 20


class DamagedFileError(OSError, ValueError, zipfile.BadZipFile):
    """An `OSError` that also has the types that NumPy raises for a damaged file."""


class EmptyFileError(OSError, EOFError):
    """An `EOFError`, as NumPy's is, ends a loop that loads one array after another."""


@contextmanager
def loading(name: object) -> Iterator[None]:
    """Reports bad contents as one type, since each parser and decompressor has its own."""
    try:
        yield
    except (MemoryError, Warning, _core.Error):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno is not None:
            raise
        raise DamagedFileError(f"load: {name}: {error}") from error


class Reader:
    """Checks each length against the file before it takes memory for it.

    Where a stream's size is unknown, pages are touched only as the data arrives.
    """

    def __init__(self, file: IO[bytes], size: float = math.inf) -> None:
        self._file: Any = file
        self._ahead = b""
        self._seekable = hasattr(file, "seekable") and file.seekable()
        self.left = size
        # To find the end of a compressed stream would read it all.
        raw = getattr(file, "raw", file)
        self._plain = self._seekable and isinstance(raw, io.FileIO | io.BytesIO)
        if self._plain:
            start = file.tell()
            self.left = file.seek(0, os.SEEK_END) - start
            file.seek(start)

    def preview(self, size: int) -> bytes:
        """The next bytes, or as many as there are, which stay unread.

        If it were named `peek`, pickle would use it to take what follows from a pipe.
        """
        pieces = [self._ahead]
        missing = size - len(self._ahead)
        while missing > 0 and (piece := self._file.read(min(missing, _PIECE))):
            pieces.append(piece)
            missing -= len(piece)
        self._ahead = b"".join(pieces)
        return self._ahead[:size]

    def read(self, size: int) -> bytes:
        """The next bytes, or as many as there are."""
        data = self.preview(size)
        self._ahead = self._ahead[size:]
        self.left -= len(data)
        return data

    def readline(self) -> bytes:
        """For pickle, whose lines are short."""
        line = bytearray()
        while not line.endswith(b"\n") and (byte := self.read(1)):
            line += byte
        return bytes(line)

    def for_numpy(self) -> Any:
        """The file itself, at the first unread byte, unless it cannot go back."""
        if not self._seekable:
            return self
        self._file.seek(-len(self._ahead), os.SEEK_CUR)
        self._ahead = b""
        return self._file

    def require(self, size: int, what: str) -> None:
        if size > self.left:
            raise ValueError(f"it is cut short: {what} needs {size} bytes, but {self.left} remain")

    def take(self, size: int, what: str) -> bytes:
        self.require(size, what)
        data = self.read(size)
        if len(data) != size:
            raise ValueError(f"it is cut short: {what} needs {size} bytes, but {len(data)} remain")
        return data

    def unpack(self, layout: str, what: str) -> tuple[int, ...]:
        """Little-endian integers, as for `struct`."""
        return struct.unpack("<" + layout, self.take(struct.calcsize("<" + layout), what))

    def array(self, shape: Sequence[int], dtype: DType, what: str) -> Array:
        """Reads little-endian elements, row by row, straight into a new array."""
        what = f"{what}, of shape {tuple(shape)},"
        if any(extent < 0 for extent in shape):
            raise ValueError(f"{what} has a negative length")
        self.require(math.prod(shape) * dtype.itemsize, what)
        x = _core.empty(shape, dtype)
        data = np.asarray(_core._bytes_of(x))
        done = self._file.readinto(data) if self._plain and not self._ahead else 0
        self.left -= done
        for start in range(done, data.size, _PIECE):
            piece = data[start : start + _PIECE]
            piece[:] = np.frombuffer(self.take(piece.size, what), np.uint8)
        if dtype == "bool":
            np.minimum(data, 1, out=data)
        return x


def write_elements(file: IO[bytes], x: Array) -> None:
    """Waits for the writers of `x`, and writes it row by row. A contiguous `x` is not copied."""
    _write_view(file, _core._bytes_of(x))


_write_view = _mirror.make("save", lambda file, view: file.write(view.data))


def is_path(file: Any, caller: str, method: str) -> bool:
    if isinstance(file, str | bytes | os.PathLike):
        return True
    if isinstance(file, io.TextIOBase) or not hasattr(file, method):
        raise TypeError(f"{caller}: expected a path or a binary file, not {file!r}")
    return False


def require_names(names: Iterable[object]) -> None:
    """Refuses a name that no format of several arrays can hold."""
    for name in names:
        if not isinstance(name, str) or "\0" in name:
            raise TypeError(f"save: a name must be text without a null character, not {name!r}")


def write_to(file: Any, produce: Callable[[Any], object]) -> None:
    """Has `produce(stream)` write. The file at a path is replaced in one step, if that returns."""

    def write(descriptor: int) -> None:
        with open(descriptor, "wb", closefd=False) as stream:
            produce(stream)

    if is_path(file, "save", "write"):
        _core._replace_file(file, write)
    elif isinstance(file, io.IOBase) and not isinstance(file, io.RawIOBase) and file.seekable():
        produce(file)
    else:
        produce(_Output(file))
        if hasattr(file, "flush"):  # Then the file can be opened by its name, as after NumPy's.
            file.flush()


class _Output(io.RawIOBase):
    """Wraps a pipe, which has no position for NumPy, or a raw file, whose writes may be partial."""

    def __init__(self, file: Any) -> None:
        self._file = file
        if hasattr(file, "seekable") and file.seekable():
            vars(self).update(seek=file.seek, tell=file.tell)

    def write(self, data: Any) -> int:
        whole = memoryview(data).cast("B")
        done = 0
        while piece := bytes(whole[done : done + _PIECE]):
            count = self._file.write(piece)
            if not count and isinstance(self._file, io.RawIOBase):
                raise BlockingIOError("save: the file would block; open it in blocking mode")
            done += count or len(piece)
        return done
