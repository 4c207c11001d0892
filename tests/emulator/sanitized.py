"""Runs pytest on a build of rocal's native part, and of the emulator, with AddressSanitizer.

python tests/emulator/sanitized.py tests/test_gpu_jpeg.py -k fuzzed
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
BUILD = ROOT / "build/sanitized"


def build_native():
    import pybind11

    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    options = [
        "-DCMAKE_CXX_FLAGS=-O1 -fsanitize=address",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    subprocess.run([cmake, "-S", ROOT, "-B", BUILD, *options], check=True)
    subprocess.run([cmake, "--build", BUILD, "-j", str(os.cpu_count())], check=True)
    subprocess.run([cmake, "--install", BUILD, "--prefix", BUILD], check=True)


def restart_sanitized():
    """The sanitizer must be loaded first, and the C++ library with it, for exceptions to work."""
    import emulator

    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    environment = {
        "LD_PRELOAD": " ".join(libraries),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit.
        "ROCM_PATH": str(emulator.build(sanitize=True)),
    }
    os.execve(sys.executable, [sys.executable, *sys.argv], os.environ | environment)


if __name__ == "__main__":
    sys.path[0] = str(ROOT / "tests")
    if "libasan" not in os.environ.get("LD_PRELOAD", ""):
        build_native()
        restart_sanitized()
    spec = importlib.util.spec_from_file_location("rocal._native", next(BUILD.glob("rocal/*.so")))
    sys.modules["rocal._native"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["rocal._native"])

    import pytest

    sys.exit(pytest.main([*sys.argv[1:], "--exact-buffers", "--capture=sys"]))
