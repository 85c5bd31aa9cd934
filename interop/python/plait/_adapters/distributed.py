"""How arrays, and their failures, travel between the processes of a Dask cluster."""

import contextvars
import dataclasses
import functools
import io
from typing import Any

import cloudpickle
import numpy as np
from dask.sizeof import sizeof
from dask.task_spec import Task
from distributed.protocol import dask_deserialize, dask_serialize, pickle

import plait


def _values(x: plait.Array) -> Any:
    if x.device != "cpu" or x.dtype == plait.bfloat16:
        return x.numpy()
    return np.from_dlpack(plait.offer(x, read_only=True, sharing="deferred"))


def _pickled(error: Exception) -> bytes:
    try:
        stored: bytes = pickle.dumps(error)
        pickle.loads(stored)
    except Exception:  # Many exceptions cannot make the round trip.
        stored = pickle.dumps(plait.Error(f"{type(error).__name__}: {error}"))
    return stored


def _serialize(x: plait.Array) -> tuple[dict[str, Any], list[Any]]:
    header: dict[str, Any] = {"shape": x.shape, "dtype": str(x.dtype), "device": x.device}
    header["number"] = not isinstance(x, plait.ndarray)
    try:
        values = _values(x)
    except Exception as error:
        return header, [_pickled(error)]
    return header | {"sent_as": values.dtype.str}, [np.ravel(values).view(np.uint8).data]


def _deserialize(header: dict[str, Any], frames: list[Any]) -> Any:
    shape, dtype, device = header["shape"], plait.DType(header["dtype"]), header["device"]
    if "sent_as" not in header:
        # Dask would take an exception here for a fault of the connection.
        def fail() -> None:
            raise pickle.loads(frames[0])

        failed = plait.empty(shape, dtype, device=device)
        plait.push(fail, overwrites=[failed], name="transfer")
        return failed
    values = np.frombuffer(frames[0], header["sent_as"]).reshape(shape)
    if header["number"]:
        return plait.asarray(values, dtype, device=device)[()]
    if values.flags.writeable and values.flags.aligned:  # The frame is ours.
        return plait.asarray(plait.from_dlpack(values, sharing="deferred"), dtype, device=device)
    return plait.asarray(values, dtype, device=device)


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, plait.Array):
            return super().reducer_override(obj)
        header, frames = _serialize(obj)
        return _deserialize, (header, [bytes(frame) for frame in frames])


_dumps = pickle.dumps


@functools.wraps(_dumps)
def _dumps_failures_too(x: Any, **options: Any) -> Any:
    """A failed array cannot be pickled, and Dask would ask again and again for what holds one."""
    try:
        return _dumps(x, **options)
    except Exception:
        file = io.BytesIO()
        _Pickler(file).dump(x)
        return file.getvalue()


def _wait_for_arrays(result: Any) -> None:
    pending, seen = [result], set()
    while pending:
        item = pending.pop()
        if id(item) in seen:
            continue
        seen.add(id(item))
        if isinstance(item, plait.Array):
            plait.wait(item)
        elif isinstance(item, (list, tuple, dict)):
            parts = item.values() if isinstance(item, dict) else item
            if not set(map(type, parts)) <= {int, float, str, bytes}:
                pending.extend(parts)
        elif dataclasses.is_dataclass(item):
            pending.extend(getattr(item, field.name, None) for field in dataclasses.fields(item))


_run = Task.__call__
_in_task = contextvars.ContextVar("plait_in_task", default=False)


def _on_worker() -> bool:
    from distributed import get_worker  # This module is loaded in the midst of that one.

    try:
        get_worker()
    except ValueError:
        return False
    return True


@functools.wraps(_run)
def _run_to_the_end(task: Task, *arguments: Any, **options: Any) -> Any:
    """A worker's task ends when its arrays do, and fails if they do. Dask has no hook for that."""
    if _in_task.get() or not _on_worker():
        return _run(task, *arguments, **options)
    outermost = _in_task.set(True)
    try:
        result = _run(task, *arguments, **options)
    finally:
        _in_task.reset(outermost)
    _wait_for_arrays(result)
    return result


Task.__call__ = _run_to_the_end
pickle.dumps = _dumps_failures_too
dask_serialize.register(plait.Array, _serialize)
dask_deserialize.register(plait.Array, _deserialize)
sizeof.register(plait.Array, lambda x: x.nbytes)
