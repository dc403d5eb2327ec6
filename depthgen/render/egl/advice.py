"""Names what a machine lacks for EGL, and how to add it."""

import ctypes
import os
import sys
from pathlib import Path

ROOT = Path("/")
_VENDOR_FOLDERS = ("etc/glvnd/egl_vendor.d", "usr/share/glvnd/egl_vendor.d")
_VENDOR_FILE = '{"file_format_version": "1.0.0", "ICD": {"library_path": "libEGL_nvidia.so.0"}}'


def loads(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True


def gpu_files() -> list[Path]:
    """Device files of GPUs. With none there is no need to load any driver."""
    patterns = ("nvidia[0-9]*", "dri/renderD*", "dxg")
    return [path for pattern in patterns for path in (ROOT / "dev").glob(pattern)]


def no_gpu() -> str:
    return "this machine or container shows no GPU under /dev"


def missing_library() -> str | None:
    if sys.platform != "linux":
        return "the EGL back end needs Linux"
    if not loads("libEGL.so.1"):
        return "libEGL.so.1 is missing (Debian and Ubuntu: apt install libegl1 libopengl0)"
    if not loads("libOpenGL.so.0") and not loads("libGL.so.1"):
        return "libOpenGL.so.0 is missing (Debian and Ubuntu: apt install libopengl0)"
    return None


def _vendor_files() -> list[Path]:
    if names := os.environ.get("__EGL_VENDOR_LIBRARY_FILENAMES"):
        return [Path(name) for name in names.split(":") if Path(name).is_file()]
    chosen = os.environ.get("__EGL_VENDOR_LIBRARY_DIRS")
    folders = chosen.split(":") if chosen else _VENDOR_FOLDERS
    return [path for folder in folders for path in (ROOT / folder).glob("*.json")]


def no_device() -> str:
    """Why EGL lists no GPU, or nothing at all."""
    vendors, files = _vendor_files(), gpu_files()
    if any(path.name.startswith("nvidia") for path in files):
        if not loads("libEGL_nvidia.so.0"):
            return (
                "there is an NVIDIA GPU but no libEGL_nvidia.so.0. Start the container with"
                " NVIDIA_DRIVER_CAPABILITIES=compute,utility,graphics, or on a host install the"
                " driver's libnvidia-gl package"
            )
        if not any(b"libEGL_nvidia" in path.read_bytes() for path in vendors):
            return (
                f"NVIDIA's EGL vendor file is missing. Write /{_VENDOR_FOLDERS[1]}/10_nvidia.json"
                f" with {_VENDOR_FILE}"
            )
        return "NVIDIA's driver offers no EGL device, which is what happens in MIG mode"
    if not vendors:
        return (
            f"there is no EGL vendor file in /{_VENDOR_FOLDERS[1]}. Install the GPU's driver, or"
            " Mesa (Debian and Ubuntu: apt install libegl-mesa0 libgl1-mesa-dri)"
        )
    if files:
        return f"no EGL driver opened {files[0]}; check that this user is in its group"
    return no_gpu()
