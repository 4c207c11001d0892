"""Assembles kernel source, and compiles it once per machine."""

import re
from pathlib import Path

from rocal import _native
from rocal._cache import CodeEntry
from rocal.backends.gpu.driver import Driver
from rocal.errors import DeviceError

_SOURCES = Path(_native.__file__).parent / "_kernels"
_INCLUDE = re.compile(r'^#include "(.+)"$|^#pragma once$', re.MULTILINE)
_ERROR_IN_LINE = re.compile(r"\d\)?: error\b")  # As gcc, clang and NVRTC put it.
_mistakes: dict[str, str] = {}  # Or each batch in flight would compile a wrong source again.


def expand(source: str) -> str:
    """Inlines the files that a source includes, so that its text alone decides what is compiled."""
    seen = set()

    def inline(match: re.Match[str]) -> str:
        if match[1] is None or match[1] in seen:
            return ""
        seen.add(match[1])
        return _INCLUDE.sub(inline, (_SOURCES / match[1]).read_text())

    return _INCLUDE.sub(inline, source)


def is_mistake(messages: str) -> bool:
    """Whether a compiler blames a line of the source. It may instead have run out of something."""
    return bool(_ERROR_IN_LINE.search(messages))


def compile_cached(driver: Driver, source: str) -> bytes:
    key = "\0".join([driver.compiler, driver.architecture, source])
    entry = CodeEntry("kernels-v1", key)
    if (code := entry.load()) is None:
        if key in _mistakes:
            raise DeviceError(_mistakes[key])
        try:
            code = driver.compile(source)
        except DeviceError as error:
            if is_mistake(str(error)):
                _mistakes[key] = str(error)
            raise
        entry.save(code)
    return code


class Module:
    """Compiled kernels. Each of their arguments is a pointer or a 64-bit integer."""

    def __init__(self, driver: Driver, source: str) -> None:
        self._driver = driver
        self._code = compile_cached(driver, expand(source))  # HIP may load from it lazily.
        self._handle = driver.load(self._code)
        self._functions: dict[str, int] = {}

    def kernel(self, name: str) -> int:
        if name not in self._functions:
            self._functions[name] = self._driver.function(self._handle, name)
        return self._functions[name]
