"""Compiles a user's step for the CPU, with the machine's C++ compiler."""

import ctypes
import os
import platform
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from rocal import _native
from rocal._cache import cache_folder, entry_path, read_entry, write_entry
from rocal.backends.gpu.kernels import expand
from rocal.errors import DeviceError

_OPTIONS = "-std=c++17 -O3 -shared -fPIC -ffp-contract=off -fno-trapping-math -fno-math-errno"
_SIMD_OPTIONS = {"avx512": "-mavx2 -mfma", "avx2": "-mavx2 -mfma"}


@cache
def compile_step(name: str, code: str, channels: int) -> int:
    """The address of a RowStep of csrc/ops/row.h. Its library stays loaded."""
    source = expand(f"""\
#include <math.h>
#include "ops/row.h"
#include "ops/steps.h"
namespace rocal {{
{code}
extern "C" void run(Row row, const float* args, const RowPlace& place) {{
  map_row<{channels}, {name}<{channels}>>(row, args, place);
}}
}}
""")
    command = f"{os.environ.get('CXX') or 'c++'} {_OPTIONS}"
    command += f" {_SIMD_OPTIONS.get(_native.simd_level(), '')}"
    key = "\0".join([platform.platform(), command, source])
    entry = entry_path(cache_folder() / "steps-v1", key.encode())
    if not (compiled := read_entry(entry)):
        compiled, messages = _compile(command, source)
        if not compiled:
            raise DeviceError(f"the code of fn.pointwise does not compile:\n{messages}")
        write_entry(entry, compiled)
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"{entry.name}.so")
        library.write_bytes(compiled)
        try:
            return ctypes.cast(ctypes.CDLL(str(library)).run, ctypes.c_void_p).value or 0
        except OSError as error:
            raise DeviceError(
                f"the code of fn.pointwise cannot be loaded: {error}. It must define all that it "
                "calls, and TMPDIR must be a folder that programs may run from"
            ) from None


@cache  # Or each batch in flight would compile a mistake again.
def _compile(command: str, source: str) -> tuple[bytes, str]:
    """The library, which is empty if the source is wrong, and the compiler's messages."""
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "step.so")
        words = [*shlex.split(command), "-x", "c++", "-", "-o", str(library)]
        try:
            result = subprocess.run(words, input=source.encode(), capture_output=True, check=False)
        except OSError as error:
            raise DeviceError(
                f"on the CPU, fn.pointwise needs a C++ compiler, and {words[0]} cannot be run: "
                f"{error.strerror}. Install one, or name it in CXX"
            ) from None
        compiled = b"" if result.returncode else library.read_bytes()
        return compiled, result.stderr.decode(errors="replace")
