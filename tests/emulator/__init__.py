"""An emulated AMD GPU: stand-ins for ROCm's two libraries, which the real hip-python loads."""

import fcntl
import json
import shlex
import subprocess
import zlib
from pathlib import Path

HERE = Path(__file__).parent
COMPILE = ["g++", "-std=c++17", "-shared", "-fPIC"]
# A misaligned load is fatal on a GPU, so it is here too.
KERNEL_FLAGS = ["-O1", "-ffp-contract=off", "-fno-strict-aliasing", "-fsanitize=alignment"]
KERNEL_FLAGS += ["-fsanitize-undefined-trap-on-error"]
# Fibres confuse AddressSanitizer's view of the stack. Device and shared memory are what matter.
SANITIZER_FLAGS = ["-g", "-fsanitize=address", "--param=asan-stack=0"]


def build(sanitize=False):
    """Returns a folder to use as ROCM_PATH."""
    kernel_flags = KERNEL_FLAGS + SANITIZER_FLAGS * sanitize
    sources = b"".join(path.read_bytes() for path in sorted(HERE.glob("*.*")))
    version = zlib.crc32(sources + bytes([sanitize])) >> 1
    root = HERE.parents[1] / "build" / f"emulator-{version}"
    (root / "lib").mkdir(parents=True, exist_ok=True)
    runtime, compiler = root / "lib/libamdhip64.so", root / "lib/libhiprtc.so"
    with open(root / "lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not compiler.exists():
            parts = [HERE / "runtime.cpp", HERE / "blocks.cpp"]
            flags = ["-O2", "-fcf-protection=none", "-Wl,-soname,libamdhip64.so"]
            flags += [f"-DSOURCE_HASH={version}"]
            subprocess.run([*COMPILE, *flags, *parts, "-o", runtime], check=True)
            kernel = ["-include", HERE / "device.h", "kernel.cpp", runtime, "-o", "kernel.so"]
            command = shlex.join(
                map(str, ["env", "-u", "LD_PRELOAD", *COMPILE, *kernel_flags, *kernel])
            )
            define = f"-DCOMPILE_COMMAND={json.dumps(command)}"
            subprocess.run([*COMPILE, define, HERE / "compiler.cpp", "-o", compiler], check=True)
    return root
