"""Generated sound, and the audio ops' formulas in float64."""

import av
import numpy as np
import soundfile

from rocal import fn
from support import outputs, pipeline


def speech_like(length, channels=1, seed=0, rate=16000):
    """A few gliding tones that swell and fade, with a little noise."""
    rng = np.random.default_rng([seed, length])
    time = np.arange(length)[:, None, None] / rate
    pitches = rng.uniform(100, 3000, (channels, 4))
    tones = np.sin(2 * np.pi * pitches * time * (1 + time / 9)) * np.sin(time * pitches / 300)
    return (tones.mean(axis=2) / 2 + rng.normal(0, 0.01, (length, channels))).astype(np.float32)


def save_sounds(folder, sounds, extension="wav", rate=16000, subtype=None):
    """A flat folder whose order is that of `sounds`. WAV files keep every bit."""
    folder.mkdir(parents=True, exist_ok=True)
    subtype = subtype or ("FLOAT" if extension == "wav" else None)
    for index, sound in enumerate(sounds):
        own = rate[index] if isinstance(rate, list) else rate
        soundfile.write(folder / f"{index:03}.{extension}", sound, own, subtype)
    return folder


def add_track(container, sound, codec, rate, start=0):
    """Returns a function that writes it, as all streams must be added before any packet."""
    layout = {1: "mono", 2: "stereo"}[sound.shape[1]]
    stream = container.add_stream(codec, rate=rate, layout=layout)

    def write():
        frame = av.AudioFrame.from_ndarray(sound.reshape(1, -1), "flt", layout)
        frame.sample_rate, frame.pts = rate, round(start * rate)
        container.mux(stream.encode(frame))
        container.mux(stream.encode())

    return write


def encode(path, sound, codec, rate, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", options=options) as container:
        add_track(container, sound, codec, rate)()
    return path


def ffmpeg_samples(path):
    """A plain decode with PyAV, frame by frame."""
    with av.open(str(path)) as container:
        resampler, parts = av.AudioResampler("flt"), []
        for frame in container.decode(audio=0):
            [packed] = resampler.resample(frame)
            parts.append(packed.to_ndarray().reshape(frame.samples, -1))
    return np.concatenate(parts)


def heard(folder, ops=lambda sound: sound, decode=None, **options):
    """The samples of `ops(sound)` over a folder, for each of its outputs if it has several."""

    def graph():
        return ops(fn.decoders.audio(fn.readers.file(folder)[0], **(decode or {})))

    found = outputs(pipeline(graph, **{"num_threads": 1} | options))
    return found if found[1:] else found[0]


def stft(sound, nfft, window, step, centred=True, reflects=True, power=2):
    sound, length = sound.reshape(-1).astype(np.float64), len(window)
    count = (len(sound) - (0 if centred else length)) // step + 1
    if centred:
        sound = np.pad(sound, (length // 2, length), "reflect" if reflects else "constant")
    frames = sound[np.arange(count)[:, None] * step + np.arange(length)]
    return np.abs(np.fft.rfft(frames * window, nfft)).T ** power


def resampled(sound, old, new, lobes=16):
    bandwidth = min(new / old, 1)
    places = np.arange(int(np.ceil(len(sound) * new / old))) * old / new
    x = (np.arange(len(sound)) - places[:, None]) * bandwidth
    return (bandwidth * np.sinc(x) * (1 + np.cos(np.pi * x / lobes)) / 2 * (abs(x) < lobes)) @ sound


def whisper_features(sound):
    """As docs/audio.md has them."""
    sound = fn.audio_crop(sound, 480_000, position=0)
    power = fn.spectrogram(sound, nfft=400, window_step=160, window_fn="hann")
    mel = fn.audio_crop(fn.mel_filter_bank(power, nfilter=80), 3000, position=0)
    return (fn.to_decibels(mel, multiplier=1, reference=1, cutoff_db=-10, top_db=8) + 4) / 4
