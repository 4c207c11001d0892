"""Checks the installed wheel: what it holds, and that it runs. It needs no extras."""

import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

import cv2  # It has a libjpeg of its own.
import numpy as np
from PIL import Image

import rocal
from rocal import fn, pipeline_def

ROOT = Path(__file__).parents[1]
# Each matches at least one file. With the sources, they match all.
BUILT = (
    r"rocal/_native\.cpython-[\w-]+\.so",
    *(rf"rocal\.libs/lib{name}-\w+\.so[.\d]+" for name in ("jpeg", "deflate", "(webp|sharpyuv)")),
    *(rf"rocal-.+/licenses/LICENSE-lib{name}" for name in ("jpeg-turbo", "deflate", "webp")),
    r"rocal-.+\.dist-info/.+",
    r".+/bin/rocal",
)


def sources() -> set[str]:
    """The checkout's files, as the wheel names them."""
    patterns = ("rocal/**/*.py", "rocal/**/*.pyi", "rocal/py.typed", "rocal_pybind/*.py")
    patterns += ("csrc/hip/**/*.*", "csrc/ops/**/*.*")
    paths = (path.relative_to(ROOT) for pattern in patterns for path in ROOT.glob(pattern))
    return {re.sub("^csrc", "rocal/_kernels", str(path)) for path in paths}


def check_files() -> None:
    files = {str(file) for file in metadata.files("rocal") if file.suffix != ".pyc"}
    missing = sources() - files
    missing |= {each for each in BUILT if not any(re.fullmatch(each, file) for file in files)}
    assert not missing, f"the wheel lacks {sorted(missing)}"
    stray = {file for file in files - sources() if not re.fullmatch("|".join(BUILT), file)}
    assert not stray, f"the wheel should not hold {sorted(stray)}"
    assert metadata.version("rocal") == rocal.__version__


def check_decoding(folder: Path) -> None:
    @pipeline_def(batch_size=1, device="cpu")
    def window():
        images = fn.decoders.image(fn.readers.file(folder)[0], output_type="BGR")
        return fn.center_crop(images, crop=32)

    path = str(folder / "noise.jpg")
    cv2.imwrite(path, np.random.default_rng(0).integers(0, 256, (96, 128, 3), np.uint8))
    (batch,) = window()
    assert np.array_equal(np.from_dlpack(batch[0])[0], cv2.imread(path)[32:64, 48:80])
    assert "/rocal.libs/libjpeg-" in Path("/proc/self/maps").read_text()


def check_other_formats(folder: Path) -> None:
    """Each of these needs one of the wheel's libraries or dependencies."""

    @pipeline_def(batch_size=4, device="cpu")
    def images():
        return fn.decoders.image(fn.readers.file(folder, ["*.png", "*.webp", "*.tga", "*.tif"])[0])

    pixels = np.random.default_rng(0).integers(0, 256, (8, 8, 3), np.uint8)
    for extension in ("png", "webp", "tga"):
        Image.fromarray(pixels).save(folder / f"noise.{extension}", lossless=True)
    Image.fromarray(pixels).save(folder / "noise.tif", compression="zstd")
    (batch,) = images()
    assert np.array_equal(list(batch[0]), [pixels] * 4)


if __name__ == "__main__":
    check_files()
    with tempfile.TemporaryDirectory() as folder:
        check_decoding(Path(folder))
        check_other_formats(Path(folder))
    command = Path(sys.executable).with_name("rocal")
    subprocess.run([command, "--help"], check=True, stdout=subprocess.DEVNULL)
    print(f"rocal {rocal.__version__} in {rocal.__path__[0]} is whole, and runs.")
