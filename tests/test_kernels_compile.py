"""The vendors' own compilers accept the kernels. This needs no GPU.

hipRTC comes from the ROCm installation that ROCAL_TEST_ROCM names.
"""

import os

import pytest
from fixtures.recipes import python

from rocal.backends.gpu import frames, jpeg, kernels, stages
from rocal.backends.tasks import GatherSpec, PixelFormat, StageSpec, StepSpec
from rocal.types import DType


def stage(source, target, filter=None, steps=(), channels=3):
    """`source` and `target` are a dtype and a layout."""
    formats = [
        PixelFormat(DType(dtype), layout == "NCHW", channels)
        for dtype, layout in map(str.split, (source, target))
    ]
    calls = tuple(StepSpec(name, channels) for name in steps)
    gather = GatherSpec("resample", filter, filter != "cubic") if filter else GatherSpec()
    return stages.stage_source(StageSpec(*formats, calls, 3 * channels, gather))


ROUNDING = [f"round_{dtype}" for dtype in ("uint8", "int8", "uint16", "float16", "bfloat16")]

# Each dtype and layout is read and written. Every new kernel belongs here too.
SOURCES = {
    "jpeg": jpeg.SOURCE,
    "frames": frames.SOURCE,
    "resample-imagenet": stage("uint8 NHWC", "float16 NCHW", "triangle", ["normalize"]),
    "resample-planar": stage("float32 NCHW", "uint8 NHWC", "lanczos", ["scale_shift"]),
    "resample-grey": stage("uint16 NHWC", "bfloat16 NHWC", "cubic", channels=1),
    "copy-to-float": stage("int8 NHWC", "float32 NCHW", steps=["reverse_channels", "affine"]),
    "copy-planar": stage("float16 NCHW", "int8 NHWC", steps=["add", *ROUNDING]),
    "copy-grey": stage("bfloat16 NCHW", "uint16 NCHW", channels=1),
}

COMPILE = """
    import importlib, pathlib, sys
    vendor, architecture, folder = sys.argv[1:]
    compile_for = importlib.import_module(f"rocal.backends.gpu.{vendor}").compile_for
    for path in pathlib.Path(folder).glob("*.hip"):
        print("compiling", path.stem, file=sys.stderr)
        path.with_suffix(".bin").write_bytes(compile_for(architecture, path.read_text()))
"""


def assert_all_compile(vendor, architecture, folder, **environment):
    """In a child, as this process may have loaded the emulator in place of hipRTC."""
    for name, source in SOURCES.items():
        (folder / f"{name}.hip").write_text(kernels.expand(source))
    python(COMPILE, vendor, architecture, folder, **environment)
    for name in SOURCES:
        code = (folder / f"{name}.bin").read_bytes()
        assert code.startswith(b"\x7fELF"), name
        assert architecture.encode() in code, name


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_hiprtc(tmp_path, architecture):
    if not (rocm := os.environ.get("ROCAL_TEST_ROCM")):
        pytest.skip("needs ROCAL_TEST_ROCM")
    libraries = os.pathsep.join(filter(None, [f"{rocm}/lib", os.environ.get("LD_LIBRARY_PATH")]))
    assert_all_compile("hip", architecture, tmp_path, ROCM_PATH=rocm, LD_LIBRARY_PATH=libraries)


def test_nvrtc(tmp_path):
    pytest.importorskip("cuda.bindings.nvrtc")
    assert_all_compile("cuda", "sm_90", tmp_path)
