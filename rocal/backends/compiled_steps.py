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
from rocal._cache import CodeEntry
from rocal.backends.gpu.kernels import expand, is_mistake
from rocal.errors import DeviceError

_OPTIONS = "-std=c++17 -O3 -shared -fPIC -ffp-contract=off -fno-trapping-math -fno-math-errno"
_SIMD_OPTIONS = {"avx512": "-mavx2 -mfma", "avx2": "-mavx2 -mfma"}
_mistakes: dict[tuple[str, str], str] = {}  # Or each batch in flight would compile one again.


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
    entry = CodeEntry("steps-v1", key)
    if not (compiled := entry.load()):
        entry.save(compiled := _compile(command, source))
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


def _compile(command: str, source: str) -> bytes:
    if mistake := _mistakes.get((command, source)):
        raise DeviceError(mistake)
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
        if not result.returncode:
            return library.read_bytes()
    problem = (
        f"the code of fn.pointwise does not compile:\n{result.stderr.decode(errors='replace')}"
    )
    if is_mistake(problem):
        _mistakes[command, source] = problem
    raise DeviceError(problem)
