"""Why a GPU cannot be used, in the loader's and the driver's own words, which TVM hides."""

from __future__ import annotations

import ctypes
import os
import sys
from typing import Any

CUDA_DRIVER = "libcuda.so.1"


def main(_: object) -> dict[str, Any]:
    """The CUDA driver, without importing TVM or waking a card."""
    try:
        return {"present": True, "supports": _cuda_version(ctypes.CDLL(CUDA_DRIVER))}
    except OSError:
        return {"present": False, "supports": 0}


def loader_error(kind: str) -> str:
    """Empty where TVM has no library of its own for this kind, or where that loads."""
    loaded = getattr(sys.modules.get("tvm.base"), "_LOADED_LIBS", {})
    folders = [os.path.join(root, "lib") for root in sys.modules["tvm"].__path__]
    folders += [os.path.dirname(library._name) for library in loaded.values()]
    for folder in folders:
        path = os.path.join(folder, f"libtvm_runtime_{kind}.so")
        if os.path.exists(path):
            try:
                if kind == "cuda":
                    ctypes.CDLL(CUDA_DRIVER)  # Its absence would hide behind the runtime's.
                ctypes.CDLL(path)
            except OSError as error:
                return str(error).replace(folder + os.sep, "")
            break
    return ""


def cuda_driver_error() -> str:
    """Why a driver that loads shows TVM no card. Empty when it will not say."""
    try:
        driver = ctypes.CDLL(CUDA_DRIVER)
        status, count, name = driver.cuInit(0), ctypes.c_int(), ctypes.c_char_p()
        if status:
            driver.cuGetErrorName(status, ctypes.byref(name))
            return f"the driver answers {name.value.decode() if name.value else status}"
        driver.cuDeviceGetCount(ctypes.byref(count))
    except (OSError, AttributeError):
        return ""
    major, minor = divmod(_cuda_version(driver), 1000)
    return f"the driver counts {count.value}, and supports CUDA up to {major}.{minor // 10}"


def _cuda_version(driver: Any) -> int:
    version = ctypes.c_int()
    if hasattr(driver, "cuDriverGetVersion"):
        driver.cuDriverGetVersion(ctypes.byref(version))
    return version.value
