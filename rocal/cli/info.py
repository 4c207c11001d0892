"""Lists the devices, the SIMD level and the decoders, and what to install for what is missing."""

import argparse
import glob
import platform
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

from rocal import __version__, _native
from rocal._cache import cache_folder
from rocal.backends.gpu.device import VENDORS, Gpu, Vendor
from rocal.backends.gpu.driver import NoGpuError
from rocal.backends.threads import usable_cores
from rocal.cli.output import Outcome, counted
from rocal.errors import DeviceError

_DEVICE_FILES = {"AMD": "/dev/kfd", "NVIDIA": "/dev/nvidia[0-9]*"}
_SYSTEM_NEEDS = {"AMD": "ROCm 6.3 or later", "NVIDIA": "a driver for CUDA 12 or later"}
_FACTS = ("name", "architecture", "compiler")  # Of a driver.
# Each feature's distributions, of which one is enough, and what to install.
_OPTIONAL = {
    "PyTorch": (["torch"], "torch"),
    "TensorFlow": (["tensorflow", "tensorflow-cpu", "tensorflow-rocm"], "tensorflow"),
    "JAX": (["jax"], "jax"),
    "Ray": (["ray"], "'rocal[ray]'"),
    "Audio": (["soundfile"], "'rocal[audio]'"),
    "Tables": (["pyarrow"], "'rocal[tables]'"),
    "YOLO": (["pyyaml"], "'rocal[yolo]'"),
    "LMDB": (["lmdb"], "'rocal[caffe]'"),
    "HTTP": (["aiohttp"], "'rocal[remote]'"),
    "S3": (["s3fs"], "'rocal[remote]'"),
}
_OPENCV = ["opencv-python-headless", "opencv-python", "opencv-contrib-python", "opencv"]
INSTALL_LIBJPEG = "install libjpeg-turbo's headers (libjpeg-dev on Debian), then rocal again"
_INSTALL_LIBDEFLATE = "install libdeflate's headers (libdeflate-dev on Debian), then rocal again"
_FOR_SPEED = {
    "Fast JPEG": ("libjpeg-turbo", INSTALL_LIBJPEG),
    "Fast PNG": ("libdeflate", _INSTALL_LIBDEFLATE),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none of its own."""


def run(options: argparse.Namespace) -> Outcome:
    gpus, missing = _gpus()
    opencv, av = _version(_OPENCV), _version(["av"])
    pillow, tifffile = _version(["pillow"]), _version(["tifffile"])
    decoders = {
        **dict.fromkeys(_native.IMAGE_FORMATS[1:], opencv and f"OpenCV {opencv}"),
        "JPEG": _linked_or("libjpeg-turbo", pillow and "Pillow's libjpeg-turbo"),
        "PNG": _linked_or("libdeflate", "zlib"),
        "WebP": _linked_or("libwebp", pillow and "Pillow's libwebp"),
        "TIFF": tifffile and f"tifffile {tifffile}",
        "TGA": pillow and f"Pillow {pillow}",
        "video": av and f"PyAV {av}",
    }
    for feature, (library, fix) in _FOR_SPEED.items():
        if library not in _native.LINKED:
            missing.append(_missing(feature, "rocal was built without it", fix))
    packages = {name: _version(names) for name, (names, _) in _OPTIONAL.items()}
    absent = [(name, _OPTIONAL[name][1]) for name, found in packages.items() if not found]
    needed = [("OpenCV", _OPENCV[0], opencv), ("Pillow", "pillow", pillow)]
    needed += [("TIFF", "tifffile", tifffile), ("Video", "av", av)]
    absent += [(name, what) for name, what, found in needed if not found]
    missing += [_missing(name, "not installed", f"pip install {what}") for name, what in absent]
    report = {
        "version": __version__,
        "python": platform.python_version(),
        "cpu": {"machine": platform.machine(), "cores": usable_cores()},
        "simd": _native.simd_level(),
        "gpus": gpus,
        "decoders": decoders,
        "packages": packages,
        "cache": str(cache_folder()),
        "missing": missing,
    }
    return Outcome(report, _lines(report))


def _linked_or(library: str, fallback: str | None) -> str | None:
    return library if library in _native.LINKED else fallback


def _gpus() -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    """The GPUs that a pipeline would choose from, or else why each vendor has none to use."""
    missing = []
    for vendor in VENDORS:
        needs = _SYSTEM_NEEDS[vendor.name]
        try:
            gpus = [Gpu(vendor.driver(n), n) for n in range(vendor.count_gpus() or 1)]
        except ImportError:
            reason = f"{vendor.package} is not installed"
            if glob.glob(_DEVICE_FILES[vendor.name]):
                reason = f"this machine has one, but {reason}"
            fix = f"pip install 'rocal[{vendor.extra}]', which needs {needs}"
        except DeviceError as error:
            reason, fix = _reason(error), f"if there is one, install {needs}"
        else:
            return _usable(vendor, gpus)
        missing.append(_missing(f"{vendor.name} GPU", reason, fix))
    return [], missing


def _usable(vendor: Vendor, gpus: list[Gpu]) -> tuple[list[dict[str, Any]], list[dict[str, str]]]:
    """The GPUs that kernels can be compiled for, and what each of the others lacks."""
    usable, missing = [], []
    for number, gpu in enumerate(gpus):
        try:
            gpu.check_compiler()
        except DeviceError as error:
            fix = getattr(error, "fix", "") or "install a driver and a compiler that support it"
            missing.append(_missing(f"{vendor.name} GPU {number}", _reason(error), fix))
        else:
            facts = {key: getattr(gpu.driver, key) for key in _FACTS}
            usable.append({"id": number, "vendor": vendor.name} | facts)
    return usable, missing


def _reason(error: DeviceError) -> str:
    """An error's cause on one line, although it may hold a compiler's log."""
    return " ".join((error.summary if isinstance(error, NoGpuError) else error.problem).split())


def _missing(feature: str, reason: str, fix: str) -> dict[str, str]:
    return {"feature": feature, "reason": reason, "fix": fix}


def _version(distributions: list[str]) -> str | None:
    """The version of the first that is installed. Importing it to ask could take seconds."""
    for name in distributions:
        with suppress(PackageNotFoundError):
            return version(name)
    return None


def _lines(report: dict[str, Any]) -> list[str]:
    cpu, formats = report["cpu"], dict[str, list[str]]()
    for name, library in report["decoders"].items():
        formats.setdefault(library or "none", []).append(name)
    decoders = ["JPEG, PNG: rocal's own GPU kernels"] if report["gpus"] else []
    decoders += [f"{', '.join(names)}: {library}" for library, names in formats.items()]
    gpus = ["{id}: {name} ({architecture}), {compiler}".format(**gpu) for gpu in report["gpus"]]
    packages = [f"{name} {found}" for name, found in report["packages"].items() if found]
    sections = {
        "CPU": [f"{cpu['machine']}, {counted(cpu['cores'], 'usable core')}"],
        "SIMD": [report["simd"]],
        "GPU": gpus or ["none that rocal can use"],
        "Decoders": decoders,
        "Optional": [", ".join(packages) or "none"],
        "Cache": [report["cache"]],
        "Missing": [
            line
            for each in report["missing"]
            for line in (f"{each['feature']}: {each['reason']}", f"  {each['fix']}")
        ],
    }
    return [f"rocal {report['version']} on Python {report['python']}"] + [
        f"{'' if number else title:10}{line}"
        for title, lines in sections.items()
        for number, line in enumerate(lines)
    ]
