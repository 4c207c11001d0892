"""The names of rocAL's that rocal lacks. Using one says so."""

import sys
from typing import NoReturn

_AUDIO = "audio"
_READERS = {"caffe": "Caffe reader", "caffe2": "Caffe2 reader", "mxnet": "MXNet reader"}
_MISSING = {
    "rocal.fn": dict.fromkeys(
        [
            *("preemphasis_filter", "spectrogram", "to_decibels", "mel_filter_bank"),
            *("resample", "nonsilent_region"),
        ],
        _AUDIO,
    ),
    "rocal.types": dict.fromkeys(
        ["ZERO", "CLAMP", "REFLECT", "MELSCALE_SLANEY", "MELSCALE_HTK", "DECODER_AUDIO_GENERIC"],
        _AUDIO,
    ),
    "rocal.fn.readers": _READERS,
    "rocal.readers": _READERS,
    "rocal.fn.decoders": {"audio": _AUDIO},
    "rocal.decoders": {"audio": _AUDIO},
    "rocal.plugin.pytorch": {"ROCALAudioIterator": _AUDIO},
}


def explain_missing(module: str, error: type[Exception] = AttributeError) -> None:
    """Gives a module a `__getattr__`. Type checkers do not see it, so they still find misspellings.

    For names that scripts import, `error` is ImportError: `from` drops an AttributeError's text.
    """

    def refuse(name: str) -> NoReturn:
        if feature := _MISSING[module].get(name):
            raise error(
                f"{module}.{name} is missing: unlike rocAL, rocal has no {feature}. "
                "See docs/migrating.md"
            )
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    vars(sys.modules[module])["__getattr__"] = refuse
