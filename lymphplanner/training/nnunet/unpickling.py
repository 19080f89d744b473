"""Restricted unpickling of nnU-Net's plans and checkpoints.

No global that a file names is imported or called. NumPy's constructors are replaced too, because
they can build arbitrary objects.
"""

import io
import pickle
import re
import struct
import warnings
import zipfile
from collections import OrderedDict
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch

from lymphplanner.errors import InputError

MAX_PLANS_BYTES, MAX_CHECKPOINT_BYTES = 100_000_000, 4_000_000_000
_LEGACY_MAGIC_NUMBER = 0x1950A86A20F9469CFC6C
_STORAGE_DTYPES = {
    "torch.DoubleStorage": torch.float64,
    "torch.FloatStorage": torch.float32,
    "torch.HalfStorage": torch.float16,
    "torch.BFloat16Storage": torch.bfloat16,
    "torch.LongStorage": torch.int64,
    "torch.IntStorage": torch.int32,
    "torch.ShortStorage": torch.int16,
    "torch.CharStorage": torch.int8,
    "torch.ByteStorage": torch.uint8,
    "torch.BoolStorage": torch.bool,
}


class _Dtype:
    """Substitute for `numpy.dtype` that accepts only numeric and string type codes."""

    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biuf]\d|U\d{1,4}", code):
            raise ValueError(f"Unsupported dtype {code!r}: expected a numeric or string type.")
        self.dtype = np.dtype(code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.dtype = self.dtype.newbyteorder(state[1])


class _Array(list[Any]):
    """Substitute for `numpy.ndarray` that unpickles as a flat list."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self[:] = _decode_array(state[4], state[2])


def _decode_array(data: bytes, dtype: _Dtype, *_: object) -> list[Any]:
    return np.frombuffer(data, dtype.dtype).tolist()


def _decode_scalar(dtype: _Dtype, data: bytes) -> Any:
    return _decode_array(data, dtype)[0]


def _encode_latin1(text: str, *_: object) -> bytes:
    return text.encode("latin-1")


def _rebuild_tensor(
    storage: torch.Tensor, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: object
) -> torch.Tensor:
    """Return a view of the flat tensor `storage`. torch rejects a view that is out of bounds."""
    return torch.as_strided(storage, shape, strides, offset)


def _rebuild_parameter(tensor: torch.Tensor, *_: object) -> torch.Tensor:
    return tensor


_NUMPY_SUBSTITUTES: dict[str, Any] = {"numpy.dtype": _Dtype, "numpy.ndarray": _Array}
for _core in ("numpy.core", "numpy._core"):
    _NUMPY_SUBSTITUTES[f"{_core}.multiarray.scalar"] = _decode_scalar
    _NUMPY_SUBSTITUTES[f"{_core}.multiarray._reconstruct"] = _Array
    _NUMPY_SUBSTITUTES[f"{_core}.numeric._frombuffer"] = _decode_array


class _RestrictedUnpickler(pickle.Unpickler):
    allowed_globals = _NUMPY_SUBSTITUTES | {
        "collections.OrderedDict": OrderedDict,
        "_codecs.encode": _encode_latin1,
    }

    def find_class(self, module: str, name: str) -> Any:
        if f"{module}.{name}" not in self.allowed_globals:
            raise pickle.UnpicklingError(f"GLOBAL {module}.{name}")
        return self.allowed_globals[f"{module}.{name}"]


class _LegacyCheckpointUnpickler(_RestrictedUnpickler):
    """Unpickles tensors as views of uninitialised `storages`, which the caller then fills."""

    allowed_globals = {  # noqa: RUF012
        **_RestrictedUnpickler.allowed_globals,
        **_STORAGE_DTYPES,
        "torch._utils._rebuild_tensor_v2": _rebuild_tensor,
        "torch._utils._rebuild_parameter": _rebuild_parameter,
    }

    def __init__(self, stream: BinaryIO, max_storage_bytes: int) -> None:
        super().__init__(stream)
        self.storages: dict[str, torch.Tensor] = {}
        self._remaining_bytes = max_storage_bytes

    def persistent_load(self, storage_id: Any) -> torch.Tensor:
        _, dtype, key, _device, element_count, view = storage_id
        if view is not None:
            raise pickle.UnpicklingError("Storage views are not supported.")
        if key not in self.storages:
            self._remaining_bytes -= element_count * dtype.itemsize
            if self._remaining_bytes < 0:
                raise pickle.UnpicklingError("The storages are larger than the file.")
            self.storages[key] = torch.empty(element_count, dtype=dtype)
        return self.storages[key]


def read_pickle(path: Path) -> Any:
    """Unpickle the plain values in `path`. Raise `InputError` for any other content."""
    require_size(path, MAX_PLANS_BYTES)
    try:
        return _RestrictedUnpickler(io.BytesIO(path.read_bytes())).load()
    except Exception as error:  # A corrupt pickle can raise any exception type.
        raise _make_input_error(path, error) from None


def read_checkpoint(path: Path) -> Any:
    """Load the tensors and plain values in `path`. Raise `InputError` for any other content."""
    require_size(path, MAX_CHECKPOINT_BYTES)
    substitutes: list[Any] = [(value, name) for name, value in _NUMPY_SUBSTITUTES.items()]
    try:
        if not zipfile.is_zipfile(path):
            return _read_legacy_checkpoint(path)
        with (
            torch.serialization.safe_globals(substitutes),
            warnings.catch_warnings(action="ignore"),
        ):
            return torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:
        raise _make_input_error(path, error) from None


def _read_legacy_checkpoint(path: Path) -> Any:
    """Read the format before torch 1.6, which torch 2.16 refuses with `weights_only=True`.

    The file holds five pickles (magic number, version, system information, content and storage
    keys), then each storage as a little-endian int64 element count followed by its elements.
    """
    with path.open("rb") as stream:
        if _RestrictedUnpickler(stream).load() != _LEGACY_MAGIC_NUMBER:
            raise pickle.UnpicklingError("Wrong magic number.")
        _version, _system = _RestrictedUnpickler(stream).load(), _RestrictedUnpickler(stream).load()
        unpickler = _LegacyCheckpointUnpickler(stream, path.stat().st_size)
        content = unpickler.load()
        storage_keys = _RestrictedUnpickler(stream).load()
        if sorted(storage_keys) != sorted(unpickler.storages):
            raise pickle.UnpicklingError("The storage keys differ from those that tensors use.")
        for key in storage_keys:
            storage = unpickler.storages[key]
            (element_count,) = struct.unpack("<q", stream.read(8))
            byte_count = stream.readinto(storage.view(torch.uint8).numpy().data)
            if (element_count, byte_count) != (storage.numel(), storage.nbytes):
                raise pickle.UnpicklingError(f"Storage {key} is truncated.")
    return content


def require_size(path: Path, max_bytes: int) -> None:
    """Raise `InputError` unless `path` is a file of at most `max_bytes`."""
    if not path.is_file():
        raise InputError("This file is missing.", path=path)
    if (size := path.stat().st_size) > max_bytes:
        cause = f"File size is {size // 10**6:,} MB; the limit is {max_bytes // 10**6:,} MB."
        raise InputError(cause, path=path)


def _make_input_error(path: Path, error: Exception) -> InputError:
    if global_name := re.search(r"GLOBAL ([\w.]{1,100})", str(error)):
        return InputError(
            f"This file tries to run code ({global_name[1]}), so it was not loaded.",
            path=path,
            advice="Only weights and plain values are read.",
        )
    cause = "This file is damaged, or holds more than weights and plain values."
    return InputError(cause, path=path, advice="Download or copy it again.")
