"""A DLPack producer and consumer in ctypes, for tensors that no real library would make."""

import ctypes as c

import numpy as np

_NAME = b"dltensor_versioned"
_DELETER = c.CFUNCTYPE(None, c.c_void_p)
_new_capsule = c.PYFUNCTYPE(c.py_object, c.c_void_p, c.c_char_p, c.c_void_p)(
    ("PyCapsule_New", c.pythonapi)
)
_pointer_in = c.PYFUNCTYPE(c.c_void_p, c.py_object, c.c_char_p)(
    ("PyCapsule_GetPointer", c.pythonapi)
)


class Tensor(c.Structure):
    """DLManagedTensorVersioned, with its parts laid out flat."""

    _fields_ = (
        ("major", c.c_uint32),
        ("minor", c.c_uint32),
        ("manager_ctx", c.c_void_p),
        ("deleter", _DELETER),
        ("flags", c.c_uint64),
        ("data", c.c_void_p),
        ("device_type", c.c_int32),
        ("device_id", c.c_int32),
        ("ndim", c.c_int32),
        ("code", c.c_uint8),
        ("bits", c.c_uint8),
        ("lanes", c.c_uint16),
        ("shape", c.POINTER(c.c_int64)),
        ("strides", c.POINTER(c.c_int64)),
        ("byte_offset", c.c_uint64),
    )


def tensor_in(capsule):
    tensor = Tensor.from_address(_pointer_in(capsule, _NAME))
    tensor.capsule = capsule
    return tensor


class Producer:
    """Describes the int32 values 0 to 9, and counts the calls of its deleter."""

    def __init__(self, shape=(10,), strides=None, **fields):
        self.values = np.arange(10, dtype=np.int32)
        self.deleted = 0
        self.tensor = Tensor(major=1, device_type=1, bits=32, lanes=1, ndim=len(shape))
        self.tensor.data = self.values.ctypes.data
        self.tensor.deleter = _DELETER(self._count)
        self.tensor.shape = (c.c_int64 * len(shape))(*shape)
        if strides:
            self.tensor.strides = (c.c_int64 * len(strides))(*strides)
        for name, value in fields.items():
            setattr(self.tensor, name, value)
        self.capsule = _new_capsule(c.addressof(self.tensor), _NAME, None)

    def _count(self, _):
        self.deleted += 1
