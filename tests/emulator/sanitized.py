"""Runs pytest on a build of rocal's native part with the sanitizers that are named first.

python tests/emulator/sanitized.py address,undefined tests/backends/test_gpu_jpeg.py -k fuzzed
python tests/emulator/sanitized.py thread tests/loaders/decoders/test_bad_images.py -k "not gpu"

With `address`, the emulated GPU's kernels are checked too. Child processes are not. With no
arguments for pytest, it only builds.
"""

import importlib.util
import os
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
LIBRARIES = {"address": "libasan.so", "thread": "libtsan.so", "undefined": "libubsan.so"}
OPTIONS = {
    "ARROW_DEFAULT_MEMORY_POOL": "system",  # The sanitizers cannot follow its own allocator.
    "ASAN_OPTIONS": "detect_leaks=0",  # Python frees little at exit.
    # At a fork, Arrow's jemalloc locks every arena. ThreadSanitizer can follow only 64 locks.
    "JE_ARROW_MALLOC_CONF": "narenas:1",
    "OMP_NUM_THREADS": "1",  # ThreadSanitizer cannot see how the oracles' OpenMP threads wait.
    # GCC 12's can misjudge the size of a library's thread-local storage, and then dies.
    "TSAN_OPTIONS": "halt_on_error=1:intercept_tls_get_addr=0"
    f":suppressions={ROOT}/tests/emulator/thread.supp",
    "UBSAN_OPTIONS": "halt_on_error=1:print_stacktrace=1",
}
# Instrumenting every inlined copy of each kernel takes minutes, so the attributes that force
# inlining become harmless ones. The AVX2 loops name their own target, and still run.
QUICK_FLAGS = "-O0 -g1 -Dflatten=unused -Dalways_inline=unused"
QUICK_FLAGS += " --param=asan-instrumentation-with-call-threshold=0"


def build_native(sanitizers, folder):
    import pybind11

    cmake = shutil.which("cmake", path=Path(sys.executable).parent) or "cmake"
    checks = ",".join(sanitizers).replace("undefined", "undefined,float-cast-overflow")
    options = [
        f"-DCMAKE_CXX_FLAGS={QUICK_FLAGS} -fsanitize={checks}",
        f"-DCMAKE_CXX_COMPILER_LAUNCHER={shutil.which('ccache') or ''}",
        f"-Dpybind11_DIR={pybind11.get_cmake_dir()}",
        f"-DPython_EXECUTABLE={sys.executable}",
    ]
    os.environ.setdefault("CCACHE_BASEDIR", str(ROOT))
    if shutil.which("ninja"):
        os.environ.setdefault("CMAKE_GENERATOR", "Ninja")
    subprocess.run([cmake, "-S", ROOT, "-B", folder, *options], check=True)
    subprocess.run([cmake, "--build", folder, "-j", str(os.cpu_count())], check=True)
    subprocess.run([cmake, "--install", folder, "--prefix", folder], check=True)


def restart_sanitized(sanitizers):
    """The sanitizer must be loaded first, and the C++ library with it, for exceptions to work."""
    import emulator

    libraries = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in (*map(LIBRARIES.get, sanitizers), "libstdc++.so")
    ]
    environment = OPTIONS | os.environ | {"LD_PRELOAD": " ".join(libraries)}
    environment["ROCM_PATH"] = str(emulator.build(sanitize="address" in sanitizers))
    command = [sys.executable, *sys.argv]
    if "thread" in sanitizers:  # It needs fixed addresses that a random layout may have taken.
        command = ["setarch", "-R", *command]
    os.execvpe(command[0], command, environment)


if __name__ == "__main__":
    sys.path[0] = str(ROOT / "tests")
    sanitizers = sorted(sys.argv[1].split(",")) if sys.argv[1:] else []
    if not sanitizers or not LIBRARIES.keys() >= set(sanitizers):
        sys.exit(__doc__)
    folder = ROOT / "build" / "-".join(["sanitized", *sanitizers])
    if LIBRARIES[sanitizers[0]] not in os.environ.pop("LD_PRELOAD", ""):
        build_native(sanitizers, folder)
        if not sys.argv[2:]:
            sys.exit()
        restart_sanitized(sanitizers)
    spec = importlib.util.spec_from_file_location("rocal._native", next(folder.glob("rocal/*.so")))
    sys.modules["rocal._native"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["rocal._native"])

    import pytest

    # Overruns show when buffers are exact, and races when they are reused.
    exact = ["--exact-buffers"] if "address" in sanitizers else []
    sys.exit(pytest.main([*sys.argv[2:], *exact, "--capture=sys"]))
