"""From FLAC files to log-mel features, beside a DataLoader and DALI.

    python benchmarks/audio.py SPEECH
    python benchmarks/audio.py SPEECH --device gpu

SPEECH is a folder of mono FLAC files at 16 kHz, such as LibriSpeech's. Every loader gives batches
of 80 mel bands in decibels, from windows of 400 samples that are 160 apart. In the case "padded"
they are padded to their longest, and in "whisper" each waveform is first padded to 30 seconds. DALI
is timed on the CPU if it is installed.
"""

import argparse
import importlib.util
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import recipe
import soundfile
import torch

from rocal import Edge, fn, pipeline_def
from rocal.backends.threads import usable_cores
from rocal.nodes.audio.matrices import mel_bank
from rocal.plugin.pytorch import TorchLoader
from rocal.types import MelScale

RATE, NFFT, HOP, BANDS = 16000, 400, 160, 80
LENGTHS = {"padded": None, "whisper": 30 * RATE}
LISTED, WARM_UP_BATCHES = 200_000, 20


@pipeline_def
def log_mels(paths: list[str], length: int | None, only_decode: bool = False) -> Edge:
    files = fn.readers.table({"file": paths}, random_shuffle=True)["file"]
    sound = fn.decoders.audio(files, sample_rate=RATE, downmix=True)
    if only_decode:
        return sound
    if length:
        sound = fn.audio_crop(sound, length, position=0)
    power = fn.spectrogram(sound, nfft=NFFT, window_step=HOP, window_fn="hann")
    mel = fn.mel_filter_bank(power, nfilter=BANDS)
    levels = fn.to_decibels(mel, reference=1, cutoff_db=-100)
    return levels if length else fn.pad(levels)


class Utterances(torch.utils.data.Dataset):
    """Gives each file's features, or with `on_gpu` only its waveform."""

    def __init__(self, paths: list[str], length: int | None, on_gpu: bool) -> None:
        self.paths, self.length, self.on_gpu = paths, length, on_gpu

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> torch.Tensor:
        sound = torch.from_numpy(soundfile.read(self.paths[index], dtype="float32")[0])
        if self.length:
            sound = torch.nn.functional.pad(sound, (0, self.length - len(sound)))
        return sound if self.on_gpu else torch_log_mel(sound).T


CONSTANTS: dict[torch.device, tuple[torch.Tensor, torch.Tensor]] = {}


def torch_log_mel(sound: torch.Tensor) -> torch.Tensor:
    if sound.device not in CONSTANTS:
        bank = torch.from_numpy(mel_bank(RATE, NFFT, BANDS, (0, RATE / 2), MelScale.SLANEY, True))
        CONSTANTS[sound.device] = torch.hann_window(NFFT).to(sound.device), bank.to(sound.device)
    window, bank = CONSTANTS[sound.device]
    spectra = torch.stft(sound, NFFT, HOP, window=window, return_complex=True)
    power = spectra.real.square().addcmul_(spectra.imag, spectra.imag)  # Quicker than abs() ** 2.
    return (bank @ power).clamp_(min=1e-10).log10_().mul_(10)


def data_loader(paths: list[str], length: int | None, args: Any, on_gpu: bool) -> Iterator[Any]:
    loader = torch.utils.data.DataLoader(
        Utterances(paths, length, on_gpu),
        args.batch_size,
        shuffle=True,
        num_workers=args.threads,
        collate_fn=partial(torch.nn.utils.rnn.pad_sequence, batch_first=True),
        pin_memory=args.device == "gpu",
    )
    for batch in loader:
        moved = batch.cuda(non_blocking=True) if args.device == "gpu" else batch
        yield torch_log_mel(moved) if on_gpu else moved


def dali(paths: list[str], length: int | None, args: Any) -> Iterator[Any]:
    from nvidia import dali

    @dali.pipeline_def(batch_size=args.batch_size, num_threads=args.threads, device_id=None)
    def graph() -> Any:
        files, _ = dali.fn.readers.file(files=paths, random_shuffle=True)
        sound, _ = dali.fn.decoders.audio(files, dtype=dali.types.FLOAT, downmix=True)
        if length:
            sound = dali.fn.pad(sound, axes=[0], shape=[length])
        power = dali.fn.spectrogram(sound, nfft=NFFT, window_length=NFFT, window_step=HOP)
        mel = dali.fn.mel_filter_bank(power, nfilter=BANDS, sample_rate=RATE)
        levels = dali.fn.to_decibels(mel, reference=1, cutoff_db=-100)
        return levels if length else dali.fn.pad(levels)

    pipe = graph()
    pipe.build()
    while True:
        yield pipe.run()


def rocal(paths: list[str], length: int | None, args: Any, **options: bool) -> Iterator[Any]:
    settings = {"batch_size": args.batch_size, "num_threads": args.threads, "device": args.device}
    with closing(log_mels(paths, length, **options, **settings)) as pipe:
        yield from pipe if options else TorchLoader(pipe)


def files_a_second(batches: Callable[[], Iterable[Any]], args: Any) -> float:
    """The warm-up uses up what was prefetched while the loader started."""
    with closing(iter(batches())) as running:
        for _ in islice(running, max(WARM_UP_BATCHES, 3 * args.threads)):
            pass
        count, started = 0, time.perf_counter()
        while time.perf_counter() - started < args.seconds:
            for _ in islice(running, args.threads):  # Workers finish their batches together.
                count += args.batch_size
        if args.device == "gpu":
            torch.cuda.synchronize()
        return count / (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech", type=Path)
    parser.add_argument("--device", choices=["cpu", "gpu"], default="cpu")
    parser.add_argument("--cases", choices=LENGTHS, nargs="+", default=list(LENGTHS))
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--seconds", type=float, default=2)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    torch.set_num_threads(1)
    paths = list(islice(cycle(map(str, sorted(args.speech.rglob("*.flac")))), LISTED))
    for case in args.cases:
        given = paths, LENGTHS[case], args
        loaders = {
            "rocal": partial(rocal, *given),
            "rocal, only decoding": partial(rocal, *given, only_decode=True),
            "DataLoader": partial(data_loader, *given, on_gpu=False),
        }
        if args.device == "gpu":
            loaders["DataLoader, with the STFT on the GPU"] = partial(
                data_loader, *given, on_gpu=True
            )
        elif importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"):
            loaders["DALI"] = partial(dali, *given)
        print(f"{case}: {args.threads} threads or workers, batch {args.batch_size}, {args.device}")
        runs = {name: partial(files_a_second, each, args) for name, each in loaders.items()}
        recipe.compare(runs, args.rounds, "files")


if __name__ == "__main__":
    main()
