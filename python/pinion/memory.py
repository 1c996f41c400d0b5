"""What Pinion uses of its devices, beyond what `Device.memory_stats()` tells."""

import contextlib
import ctypes
import dataclasses
from collections.abc import Iterator
from typing import Any

import jax

from pinion import compat, library


class _Usage(ctypes.Structure):
    _fields_ = (
        ("device_bytes", ctypes.c_int64),
        ("pinned_bytes", ctypes.c_int64),
        ("collective_bytes", ctypes.c_int64),
        ("free_bytes", ctypes.c_int64),
        ("seconds", ctypes.c_double),
    )


@dataclasses.dataclass(frozen=True)
class Usage:
    """The bytes that each pool holds, in use or cached, and those that no process has taken."""

    device_bytes: int
    pinned_bytes: int
    collective_bytes: int
    free_bytes: int


@dataclasses.dataclass
class DeviceTime:
    """Filled in when its `with` block ends."""

    seconds: float = 0.0


def _index(device: Any) -> int:
    devices = jax.local_devices(backend=compat.PLATFORM)
    if device is not None and device not in devices:
        raise ValueError(f"{device} is not one of Pinion's devices in this process")
    return 0 if device is None else devices.index(device)


def _read(device: Any) -> _Usage:
    raw = _Usage()
    library.call("pn_device_usage", _index(device), ctypes.byref(raw))
    return raw


def usage(device: Any = None) -> Usage:
    """The memory of a device, by default the first."""
    raw = _read(device)
    return Usage(raw.device_bytes, raw.pinned_bytes, raw.collective_bytes, raw.free_bytes)


def free_bytes_at_load(device: Any = None) -> int | None:
    """A device's free memory just after the last compile or load. None before the first."""
    free = ctypes.c_int64()
    library.call("pn_device_free_bytes_at_load", _index(device), ctypes.byref(free))
    return None if free.value < 0 else free.value


def release() -> int:
    """Gives cached memory back to the driver, for other libraries to use. Returns the bytes."""
    function = library.load().pn_release_cached_memory
    function.restype = ctypes.c_int64
    return int(function())


@contextlib.contextmanager
def device_time(device: Any = None) -> Iterator[DeviceTime]:
    """Adds up the time that a device spends on the runs that end within the block."""
    result, start = DeviceTime(), _read(device).seconds
    library.load().pn_begin_timing_runs()
    try:
        yield result
    finally:
        library.load().pn_end_timing_runs()
        result.seconds = _read(device).seconds - start
