"""DLPack and the CUDA array interface, which jaxlib offers only on the platforms that it knows."""

import ctypes
import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from pinion import capsules, library

_CPU, _CUDA, _CUDA_HOST, _ROCM, _ROCM_HOST = 1, 2, 3, 10, 11

# DLPack's device types for each backend's device memory, and for its pinned host memory.
_DEVICE_TYPES = {
    "host": (_CPU, _CPU),
    "sim": (_CPU, _CPU),
    "cuda": (_CUDA, _CUDA_HOST),
    "hip": (_ROCM, _ROCM_HOST),
}
_TYPE_CODES = {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}  # By NumPy's kind.
_NO_ORDERING = -1  # As a stream.
_ALIGNMENT = 256  # Enough for a view on any backend, and less than a page.
_POINTER_DEVICE_ORDINAL = 9  # A CUpointer_attribute.

# jaxlib's import: (capsule, device, stream, copy, device type) to an array.
View = Callable[..., jax.Array]


class _Tensor(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_uint64),
        *((name, ctypes.c_int32) for name in ("device_type", "device_id", "ndim")),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    )


class _Managed(ctypes.Structure):
    _fields_ = (("tensor", _Tensor), ("manager", ctypes.c_void_p), ("deleter", ctypes.c_void_p))


# Where the tensor is in a capsule of each name.
_TENSOR_OFFSETS = {b"dltensor": 0, b"dltensor_versioned": 32}


class _Loan(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_int32) for name in ("device_type", "device_id")),
        *((name, ctypes.c_bool) for name in ("versioned", "copied", "orders_stream")),
        *((name, ctypes.c_void_p) for name in ("stream", "pointer", "name", "destructor")),
    )


def _device_type(device: Any, *, pinned: bool = False) -> int | None:
    types = _DEVICE_TYPES.get(library.backend_of(device.client))
    return types[pinned] if types else None


def device_of(x: Any) -> tuple[int, int]:
    """DLPack's type and number for the memory that the array is in."""
    if len(x.sharding.device_set) != 1:
        raise BufferError("__dlpack__ only supported for unsharded arrays.")
    (device,) = x.sharding.device_set
    kind = _device_type(device, pinned=x.sharding.memory_kind == "pinned_host")
    if kind is None:
        raise BufferError(f"Pinion's {library.backend_of(device.client)} backend has no DLPack")
    return kind, 0 if kind == _CPU else device.ordinal


def lend(
    x: jax.Array,
    stream: int | None = None,
    max_version: tuple[int, int] | None = None,
    copied: bool = False,
) -> object:
    """A capsule over the array's memory, which stays as it is until the borrower lets go."""
    loan = _Loan(*device_of(x), max_version is not None and max_version[0] >= 1, copied)
    if stream is None:
        x.block_until_ready()
    elif stream != _NO_ORDERING:
        loan.orders_stream, loan.stream = True, stream
    library.load().pn_python_want_buffer(True)
    try:
        x.unsafe_buffer_pointer()
        library.call("pn_python_lend_buffer", ctypes.byref(loan))
    except NotImplementedError as error:
        raise BufferError(str(error)) from None
    finally:
        library.load().pn_python_want_buffer(False)
    return capsules.create(loan.pointer, loan.name, loan.destructor)


def can_view(device: Any, holder: Any) -> bool:
    """Whether a device of Pinion's reaches the memory of one that may be XLA's."""
    kind = _device_type(device)
    if holder.platform == "cpu" or kind in (_CPU, None):
        return holder.platform == "cpu" and kind == _CPU
    return bool(device.ordinal == getattr(holder, "ordinal", holder.local_hardware_id))


def _tensor_in(capsule: object) -> _Tensor:
    offset = _TENSOR_OFFSETS.get(capsules.get_name(capsule))
    if offset is None:
        raise BufferError("the capsule holds no DLPack tensor, or has been consumed")
    return _Tensor.from_address(capsules.address(capsule) + offset)


def _row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(int(np.prod(shape[d + 1 :])) for d in range(len(shape)))


@functools.partial(jax.jit, static_argnums=(2, 3))
def _gather(window: jax.Array, first: int, shape: Sequence[int], steps: Sequence[int]) -> jax.Array:
    index = jnp.full(shape, first, jnp.int64)
    for d, step in enumerate(steps):
        index += step * jax.lax.broadcasted_iota(jnp.int64, shape, d)
    return window[index] if index.size else jnp.zeros_like(window, shape=shape)


def _copy(view: View, tensor: _Tensor, device: Any, stream: int | None) -> jax.Array:
    """Views an aligned stretch of memory around the tensor, and gathers its elements from that."""
    shape = tuple(tensor.shape[: tensor.ndim])
    steps = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else _row_major(shape)
    width = max(tensor.bits // 8, 1)
    # CuPy divides a negative stride in bytes as if it were unsigned.
    steps = tuple(ctypes.c_int64(step * width).value // width for step in steps)
    first = tensor.data + tensor.byte_offset
    if first % width:
        raise BufferError(f"the tensor's elements are not aligned to their size, {width} bytes")
    reaches = [(size - 1) * step * width for size, step in zip(shape, steps, strict=True)]
    start = (first + sum(min(r, 0) for r in reaches)) // _ALIGNMENT * _ALIGNMENT
    end = first + sum(max(r, 0) for r in reaches) + width
    count = ctypes.c_int64((end - start) // width if all(shape) else 0)
    kind = _device_type(device)
    window = _Managed(
        _Tensor(start, kind, 0, 1, tensor.code, tensor.bits, tensor.lanes, ctypes.pointer(count))
    )
    capsule = capsules.create(ctypes.addressof(window), b"dltensor", None)
    with jax.enable_x64(True), jax.ensure_compile_time_eval():
        flat = view(capsule, device, stream, False, kind)
        # Nothing keeps the memory alive after this.
        result: jax.Array = _gather(
            flat, (first - start) // width, shape, steps
        ).block_until_ready()
    return result


def borrow(
    view: View,
    capsule: object,
    device: Any,
    stream: int | None,
    copy: bool | None,
    kind: int,
    *rest: Any,
) -> jax.Array:
    """An array over the tensor's memory, or a copy if that is asked for or needed."""
    if not copy:
        try:
            return view(capsule, device, stream, False, kind, *rest)
        except jax.errors.JaxRuntimeError:
            if copy is not None:
                raise
    result = _copy(view, _tensor_in(capsule), device, stream)
    if kind not in (_CPU, _device_type(device)):
        result = jax.device_put(result, result.sharding.with_memory_kind("pinned_host"))
    return result


# The CUDA array interface has no way to give memory back, so a loan lasts as long as its array.
_loans: dict[int, object] = {}


def cuda_array_interface(x: jax.Array) -> dict[str, Any]:
    whole = len(x.sharding.device_set) == 1 and not x.is_deleted()
    if not whole or _device_type(x.device) != _CUDA or x.dtype.kind not in _TYPE_CODES:
        raise AttributeError(
            "__cuda_array_interface__ is only defined for NumPy's types in whole GPU buffers."
        )
    if id(x) not in _loans:
        _loans[id(x)] = lend(x)
        weakref.finalize(x, _loans.pop, id(x), None)
    tensor = _tensor_in(_loans[id(x)])
    return {
        "version": 3,
        "shape": x.shape,
        "typestr": x.dtype.str,
        "data": (tensor.data if x.size else 0, True),
        "strides": tuple(step * x.dtype.itemsize for step in tensor.strides[: x.ndim]),
    }


def from_cuda_array_interface(view: View, interface: dict[str, Any], client: Any) -> jax.Array:
    """A copy, since the interface does not say who owns the memory."""
    dtype, shape = np.dtype(interface["typestr"]), interface["shape"]
    strides = interface.get("strides")
    if interface.get("mask") is not None or not dtype.isnative or dtype.kind not in _TYPE_CODES:
        raise BufferError(f"cannot take a CUDA array with a mask, or of type {dtype}")
    if strides and any(stride % dtype.itemsize for stride in strides):
        raise BufferError("cannot take a CUDA array whose strides are not whole elements")
    steps = [stride // dtype.itemsize for stride in strides] if strides else _row_major(shape)
    address = interface["data"][0]
    sizes = ctypes.c_int64 * len(shape)
    code, bits = _TYPE_CODES[dtype.kind], 8 * dtype.itemsize
    tensor = _Tensor(address, _CUDA, 0, len(shape), code, bits, 1, sizes(*shape), sizes(*steps))
    return _copy(view, tensor, _holder(address, client), interface.get("stream"))


def _holder(address: int, client: Any) -> Any:
    ordinal = ctypes.c_int(client.local_devices()[0].ordinal)
    locate = ctypes.CDLL("libcuda.so.1").cuPointerGetAttribute
    if address and locate(ctypes.byref(ordinal), _POINTER_DEVICE_ORDINAL, ctypes.c_uint64(address)):
        raise BufferError(f"no GPU can reach the address {address:#x}")
    return device_on(client, ordinal.value)


def device_on(client: Any, ordinal: int) -> Any:
    """The first of Pinion's devices on this GPU."""
    for device in client.local_devices():
        if device.ordinal == ordinal:
            return device
    raise BufferError(f"the array is on GPU {ordinal}, which Pinion does not use")
