"""The vendors' own compilers accept the kernels. This needs no GPU.

hipRTC comes from the ROCm installation that ROCAL_TEST_ROCM names.
"""

import locale
import os
import re

import pytest
from support import ROOT
from support.recipes import python

from rocal import _native
from rocal.backends.gpu import arrays, decoding, frames, kernels, numbers, nvrtc, stages
from rocal.backends.tasks import NO_ARG, GatherSpec, PixelFormat, StageSpec, StepSpec
from rocal.types import DType


def listed(header, macro):
    """The names in one of the lists that the CPU's kernels are made from."""
    text = (ROOT / "csrc/ops" / header).read_text()
    assert f"#define {macro}(X)" in text
    return list(dict.fromkeys(re.findall(r"\bX\((\w+)\)", text)))


STEPS = listed("steps.h", "ROCAL_FOR_EACH_STEP")
GATHERS = [name for name in listed("gathers.h", "ROCAL_FOR_EACH_GATHER") if "_map" not in name]
MAPS = [name for name in listed("gathers.h", "ROCAL_FOR_EACH_MAP") if name not in GATHERS]
ARRAY_KERNELS = listed("array_kernels.h", "ROCAL_FOR_EACH_ARRAY_KERNEL")
OWN_STEP = StepSpec("own", 3, 4, "ROCAL_STEP(own) { pixel[0] = sqrtf(args[0]) + at.x; }")
EVERY_STEP = (*(StepSpec(name, 3) for name in STEPS), OWN_STEP)
NO_COLOUR = tuple(step for step in EVERY_STEP if step.name not in _native.COLOR_STEPS)
CHANNEL_STEPS = tuple(step for step in NO_COLOUR[:-1] if step.name != "reverse_channels")


def stage(source, target, gather="copy", steps=(), other=None, measures=False, **options):
    """A format is a dtype, a layout and the number of channels."""
    source, target, other = (
        words and PixelFormat(DType(words[0]), words[1] == "NCHW", int(words[2]))
        for words in (each and each.split() for each in (source, target, other))
    )
    gather = GatherSpec(gather, first_arg=3, **options)
    return StageSpec(source, target, steps, 32, gather, other, 3 if measures else NO_ARG, measures)


def warp(source, target, map, filter, **options):
    return stage(source, target, "warp", map=f"{map}_map", filter=filter, **options)


NORMALIZE, MIX = (StepSpec("normalize", 3),), (StepSpec("mix", 3),)

# Each dtype and layout is read and written. Every new kernel belongs here too.
STAGES = [
    stage("uint8 NHWC 3", "uint8 NHWC 3", steps=EVERY_STEP, other="uint8 NCHW 3", measures=True),
    stage("float16 NCHW 1", "int8 NHWC 3", steps=EVERY_STEP, other="float16 NHWC 1", measures=True),
    stage(
        "uint8 NHWC 3", "float16 NCHW 3", "resample", NORMALIZE, filter="triangle", antialias=True
    ),
    stage("float32 NCHW 3", "uint8 NHWC 1", "resample", MIX, "uint8 NHWC 3", filter="lanczos"),
    stage("uint16 NHWC 1", "bfloat16 NHWC 1", "resample", filter="cubic"),
    stage("uint8 NHWC 3", "uint8 NHWC 3", "convolve", MIX, "uint8 NHWC 3", taps=(3, 3)),
    stage("bfloat16 NCHW 1", "uint16 NCHW 1", "convolve", taps=(5, 23), edges="reflect"),
    warp("uint8 NHWC 3", "uint8 NHWC 3", "affine", "triangle", steps=MIX, other="uint8 NHWC 3"),
    warp("int8 NHWC 3", "float32 NCHW 3", "projective", "triangle", edges="soft"),
    warp("uint8 NHWC 3", "uint8 NHWC 3", "affine", "cubic"),
    warp("uint8 NHWC 3", "uint8 NHWC 3", "clamped_affine", "triangle"),
    warp("uint8 NHWC 3", "uint8 NHWC 1", "fish_eye", "nearest"),
    warp("float32 NCHW 3", "float32 NHWC 3", "lens", "triangle"),
    warp("uint16 NHWC 1", "uint16 NHWC 3", "barrel", "nearest"),
    warp("uint8 NHWC 1", "uint8 NHWC 1", "jitter", "nearest"),
    warp("uint8 NHWC 3", "uint8 NHWC 3", "water", "nearest"),
    warp("uint8 NHWC 3", "uint8 NHWC 3", "table", "triangle", other="float32 NHWC 2"),
    stage("uint8 NHWC 3", "float16 NCHW 3", "jpeg", MIX, "uint8 NHWC 3"),
    stage("float32 NCHW 1", "uint8 NHWC 1", "jpeg"),
    stage("uint8 NHWC 3", "uint8 NHWC 3", "median", taps=(5, 5), edges="repeat"),
    stage("uint8 NCHW 1", "uint8 NHWC 1", "median", taps=(9, 9), edges="repeat"),
    stage("float16 NCHW 1", "uint8 NHWC 3", "least", taps=(9, 9), edges="repeat"),
    stage("uint16 NHWC 5", "uint16 NHWC 5", "greatest", taps=(3, 3), edges="repeat"),
    stage("int64 NHWC 1", "int64 NHWC 1", "resample", filter="nearest"),
    stage("int64 NCHW 3", "int64 NHWC 3"),
    # Any other number of channels: one at a time, and then whole pixels for a user's own step.
    stage("uint16 NHWC 1024", "uint8 NCHW 1024", "copy", CHANNEL_STEPS, "int8 NCHW 1024", True),
    stage("uint16 NCHW 5", "float16 NHWC 5", "resample", NORMALIZE, filter="cubic"),
    stage("float32 NHWC 2", "float32 NHWC 2", "convolve", taps=(127, 127), edges="reflect"),
    warp("uint16 NHWC 13", "float32 NCHW 13", "projective", "cubic"),
    warp("uint8 NHWC 224", "float32 NCHW 224", "affine", "triangle", steps=(OWN_STEP, *NORMALIZE)),
]
SOURCES = {
    **{f"decoder-{n}": source for n, source in enumerate(decoding.SOURCES)},
    "masks": numbers.SOURCE,
    "frames": frames.SOURCE,
    **{name: arrays.array_source(name, 8192) for name in ARRAY_KERNELS},
    **{f"{spec.gather.kind}-{n}": stages.stage_source(spec) for n, spec in enumerate(STAGES)},
}

COMPILE_FOR_AMD = """
    import pathlib, sys
    from rocal.backends.gpu.hip import compile_for
    architecture, folder = sys.argv[1:]
    for path in pathlib.Path(folder).glob("*.hip"):
        print("compiling", path.stem, file=sys.stderr)
        path.with_suffix(".bin").write_bytes(compile_for(architecture, path.read_text()))
"""


def test_every_step_map_and_kernel_is_covered():
    native = ROOT / "csrc"
    headers = "".join(path.read_text() for path in native.glob("ops/**/*.h"))
    defined = set(re.findall(r"^ROCAL_STEP\((\w+)\)", headers, re.M))
    assert defined
    assert defined <= {step.name for spec in STAGES for step in spec.steps}
    assert {spec.gather.map for spec in STAGES if spec.gather.kind == "warp"} == set(MAPS)
    assert {spec.gather.kind for spec in STAGES} == set(GATHERS)


@pytest.mark.parametrize("architecture", ["gfx90a", "gfx942", "gfx1100"])
def test_hiprtc(tmp_path, architecture):
    """In a child, as this process may have loaded the emulator in place of hipRTC."""
    if not (rocm := os.environ.get("ROCAL_TEST_ROCM")):
        pytest.skip("needs ROCAL_TEST_ROCM")
    libraries = os.pathsep.join(filter(None, [f"{rocm}/lib", os.environ.get("LD_LIBRARY_PATH")]))
    for name, source in SOURCES.items():
        (tmp_path / f"{name}.hip").write_text(kernels.expand(source))
    python(COMPILE_FOR_AMD, architecture, tmp_path, ROCM_PATH=rocm, LD_LIBRARY_PATH=libraries)
    for name in SOURCES:
        code = (tmp_path / f"{name}.bin").read_bytes()
        assert code.startswith(b"\x7fELF"), name
        assert architecture.encode() in code, name


# The oldest architecture that NVRTC 12 knows, and one with every instruction that rocal uses.
@pytest.mark.parametrize(("major", "architecture"), [(12, "sm_50"), (12, "sm_90"), (13, "sm_90")])
def test_nvrtc(major, architecture):
    if not (compiler := nvrtc.load(major)):
        pytest.skip(f"needs NVRTC {major}")
    encoding = locale.getencoding()
    for name, source in SOURCES.items():
        code = compiler.compile(architecture, kernels.expand(source))
        assert code.startswith(b"\x7fELF"), name
        # The header's flags hold the number in their first byte, or with NVRTC 13 in the second.
        assert int(architecture.removeprefix("sm_")) in code[48:50], name
    assert locale.getencoding() == encoding
