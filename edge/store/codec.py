"""Engine objects as bytes: MessagePack, with arrays as an extension, behind a checksum."""

import zlib
from collections.abc import Callable
from functools import partial
from typing import Any

import msgspec
import numpy as np

# Is handed each large array, whose content the caller then stores or fills in.
Apart = Callable[[Any], None] | None

_DENSE, _SPARSE, _APART = 1, 2, 3
_LARGE_BYTES = 1 << 15


class Damaged(Exception):
    pass


def pack(value: object, apart: Apart = None) -> bytearray:
    packed = bytearray()
    msgspec.msgpack.Encoder(enc_hook=partial(_extension, apart)).encode_into(value, packed, 4)
    packed[:4] = zlib.crc32(memoryview(packed)[4:]).to_bytes(4)
    return packed


def unpack[T](packed: bytes | bytearray, kind: type[T], apart: Apart = None) -> T:
    body = memoryview(packed)[4:]
    if zlib.crc32(body).to_bytes(4) != packed[:4]:
        raise Damaged("a checksum does not match")
    try:
        hook = partial(_array, apart)
        return msgspec.msgpack.decode(body, type=kind, ext_hook=hook, dec_hook=lambda _, a: a)
    except msgspec.DecodeError as error:
        raise Damaged(str(error)) from None


def _extension(apart: Apart, array: Any) -> msgspec.msgpack.Ext:
    head = array.dtype.str, array.shape
    if apart and array.nbytes >= _LARGE_BYTES:
        apart(array)
        return msgspec.msgpack.Ext(_APART, msgspec.msgpack.encode(head))
    if array.ndim == 2 and array.dtype == np.float64:
        # Machines with different signals make wide batches that are nearly all missing.
        present = ~np.isnan(array)
        if 2 * np.count_nonzero(present) < array.size:
            parts = np.packbits(present).data, array[present].data
            return msgspec.msgpack.Ext(_SPARSE, msgspec.msgpack.encode((*head, *parts)))
    return msgspec.msgpack.Ext(_DENSE, msgspec.msgpack.encode((*head, array.ravel().data)))


def _array(apart: Apart, code: int, data: memoryview) -> Any:
    dtype, shape, *parts = msgspec.msgpack.decode(data)
    if code == _APART and apart:
        apart(empty := np.empty(shape, dtype))
        return empty
    values = np.frombuffer(parts[-1], dtype)
    if code == _DENSE:
        return values.reshape(shape).copy()
    array = np.full(shape, np.nan)
    present = np.unpackbits(np.frombuffer(parts[0], np.uint8), count=array.size)
    array[present.reshape(shape) > 0] = values
    return array
