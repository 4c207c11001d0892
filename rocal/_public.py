"""Which names a public module has, which it loads on first use, and which of rocAL's it lacks."""

import sys
from collections.abc import Mapping
from importlib import import_module

_AUDIO_OPS = "preemphasis_filter spectrogram to_decibels mel_filter_bank resample nonsilent_region"
_AUDIO_CONSTANTS = "ZERO CLAMP REFLECT MELSCALE_SLANEY MELSCALE_HTK DECODER_AUDIO_GENERIC"
# By the last part of a module's name: the names that it lacks, and the feature that each is for.
_MISSING = {
    "fn": dict.fromkeys(_AUDIO_OPS.split(), "audio"),
    "types": dict.fromkeys(_AUDIO_CONSTANTS.split(), "audio"),
    "readers": {"caffe": "Caffe reader", "caffe2": "Caffe2 reader", "mxnet": "MXNet reader"},
    "decoders": {"audio": "audio"},
    "pytorch": {"ROCALAudioIterator": "audio"},
}


def gather(module: str, *homes: str) -> None:
    """As `import *`, which some editors take to bring in every name, whatever `__all__` says."""
    for home in map(import_module, homes):
        names = getattr(home, "__all__", ())
        vars(sys.modules[module]).update({name: getattr(home, name) for name in names})


def publish(
    module: str, on_use: Mapping[str, str] = {}, error: type[Exception] = AttributeError
) -> None:
    """Gives a module a `__dir__` that lists only its public names, and a `__getattr__`. Type
    checkers do not see that, so they still find misspellings.

    Args:
        on_use: For each name that is loaded on first use, the module that defines it, or the
            submodule that it is.
        error: What a name that only rocAL has raises. For names that scripts import, it should be
            ImportError, because `from` drops an AttributeError's text.
    """
    namespace = vars(sys.modules[module])
    missing = _MISSING.get(module.rpartition(".")[2], {})
    names = {*namespace.get("__all__", namespace), *on_use}
    public = [name for name in names if not name.startswith("_")]

    def find(name: str) -> object:
        if name in missing:
            raise error(
                f"{module}.{name} is missing: unlike rocAL, rocal has no {missing[name]}. "
                "See docs/migrating.md"
            )
        if name not in on_use:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        home = import_module(on_use[name])
        namespace[name] = home if home.__name__ == f"{module}.{name}" else getattr(home, name)
        return namespace[name]

    namespace["__getattr__"] = find
    namespace["__dir__"] = lambda: [*public, *(name for name in namespace if name[:2] == "__")]
