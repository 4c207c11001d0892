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
    command = f"{os.environ.get('CXX', 'c++')} {_OPTIONS}"
    command += f" {_SIMD_OPTIONS.get(_native.simd_level(), '')}"
    key = "\0".join([platform.platform(), command, source])
    entry = entry_path(cache_folder() / "steps-v1", key.encode())
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, f"{entry.name}.so")
        if compiled := read_entry(entry):
            library.write_bytes(compiled)
        else:
            _compile([*shlex.split(command), "-x", "c++", "-", "-o", str(library)], source)
            write_entry(entry, library.read_bytes())
        return ctypes.cast(ctypes.CDLL(str(library)).run, ctypes.c_void_p).value or 0


def _compile(command: list[str], source: str) -> None:
    try:
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
    except OSError as error:
        raise DeviceError(
            f"on the CPU, fn.pointwise needs a C++ compiler, and {command[0]} cannot be run: "
            f"{error.strerror}. Install one, or name it in CXX"
        ) from None
    if result.returncode:
        raise DeviceError(f"a kernel does not compile:\n{result.stderr}")
