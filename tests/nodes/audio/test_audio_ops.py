"""The audio ops, against their formulas, torch, RPP's golden outputs and transformers."""

import numpy as np
import pytest
import soundfile
import torch
from support import assert_same, outputs, pipeline
from support.annotated import given
from support.audio import (
    heard,
    resampled,
    save_sounds,
    speech_like,
    stft,
    whisper_features,
)

from rocal import DataError, GraphError, _native, fn, types

LENGTHS = [1, 2, 399, 1300, 4097]
SOUNDS = [speech_like(length) for length in LENGTHS]


@pytest.fixture(scope="module")
def mono(tmp_path_factory):
    return save_sounds(tmp_path_factory.mktemp("mono"), SOUNDS)


def shifted_hann(length):
    return (1 - np.cos(2 * np.pi * (np.arange(length) + 0.5) / length)) / 2


def assert_near_peak(actual, expected, share):
    for found, wanted in zip(actual, expected, strict=True):
        assert_same([found], [wanted], share * np.abs(wanted).max())


@pytest.mark.parametrize("nfft", [1, 2, 3, 64, 400, 405, 2 * 7 * 11, 551, 1024])
def test_spectrogram_of_any_length(mono, device, nfft):
    window = min(nfft, 320)
    options = {"nfft": nfft, "window_length": window, "window_step": 301}
    found = heard(mono, lambda x: fn.spectrogram(x, **options), device=device)
    assert_near_peak(found, [stft(x, nfft, shifted_hann(window), 301) for x in SOUNDS], 2e-6)


@pytest.mark.parametrize("reflects", [True, False])
def test_spectrogram_options(mono, backend, reflects):
    weights = np.linspace(0.1, 1, 37)
    options = {"nfft": 64, "window_fn": weights, "window_step": 50, "reflect_padding": reflects}
    found = heard(mono, lambda x: fn.spectrogram(x, power=1, layout="NTF", **options), **backend)
    expected = [stft(x, 64, weights, 50, reflects=reflects, power=1).T for x in SOUNDS]
    assert_near_peak(found, expected, 1e-6)


@pytest.mark.parametrize("centred", [True, False])
@pytest.mark.parametrize("window", ["hann", "hamming"])
def test_spectrogram_is_torchs(tmp_path, window, centred):
    options = {"nfft": 400, "window_step": 160, "window_fn": window, "center_windows": centred}
    found = heard(save_sounds(tmp_path, SOUNDS[3:]), lambda x: fn.spectrogram(x, **options))
    weights = getattr(torch, f"{window}_window")(400)
    spectra = (
        torch.stft(torch.tensor(x[:, 0]), 400, 160, 400, weights, centred, return_complex=True)
        for x in SOUNDS[3:]
    )
    assert_near_peak(found, [each.abs().numpy() ** 2 for each in spectra], 2e-6)


@pytest.mark.parametrize("rates", [(16000, 18400), (44100, 16000), (48000, 16000), (8000, 8000)])
def test_resampling_is_a_windowed_sinc(tmp_path, backend, rates):
    sounds = [speech_like(length, 1 + length % 2) for length in (1, 30, 700, 1501)]
    folder = save_sounds(tmp_path, sounds, rate=rates[0])
    found = heard(folder, lambda x: fn.resample(x, resample_rate=rates[1]), **backend)
    assert_same(found, [resampled(x, *rates) for x in sounds], 2e-5 if rates[0] != 8000 else 1e-12)
    assert_same(heard(folder, decode={"sample_rate": rates[1]}, **backend), found)


@pytest.mark.parametrize("rate", [48000, 44100])
def test_a_tone_above_the_new_band_does_not_alias(tmp_path, device, rate):
    tones = [np.sin(2 * np.pi * hertz * np.arange(rate // 10) / rate) for hertz in (12000, 3000)]
    folder = save_sounds(tmp_path, tones, rate=rate)
    high, low = heard(folder, decode={"sample_rate": 16000}, device=device)
    assert 20 * np.log10(np.abs(high[50:-50]).max()) < -80
    assert np.abs(low[50:-50]).max() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(("border", "before"), [("clamp", 0), (types.REFLECT, 1), ("zero", None)])
def test_preemphasis(tmp_path, device, border, before):
    sounds = [speech_like(length, 2) for length in LENGTHS]
    expected = []
    for x in sounds:
        first = 0 * x[:1] if before is None else x[[min(before, len(x) - 1)]]
        expected.append(x - np.float32(0.9) * np.concatenate([first, x[:-1]]))

    def ops(sound):
        return fn.preemphasis_filter(sound, border=border, preemph_coeff=0.9)

    assert_same(heard(save_sounds(tmp_path, sounds), ops, device=device), expected)


@pytest.mark.parametrize("layout", ["NFT", "NTF"])
@pytest.mark.parametrize(("scale", "norm"), [("slaney", "slaney"), ("htk", None)])
def test_mel_filters_are_those_of_transformers(tmp_path, device, layout, scale, norm):
    pytest.importorskip("transformers")
    from transformers.audio_utils import mel_filter_bank

    def ops(sound):
        power = fn.spectrogram(sound, nfft=256, layout=layout)
        options = {"freq_low": 50, "mel_formula": scale, "normalize": bool(norm)}
        return power, fn.mel_filter_bank(power, nfilter=20, **options)

    rates = [16000, 8000, 22050]  # Each file has the filters for its own.
    powers, mels = heard(save_sounds(tmp_path, SOUNDS[2:], rate=rates), ops, device=device)
    banks = [mel_filter_bank(129, 20, 50, rate / 2, rate, norm, scale) for rate in rates]
    expected = [b.T @ p if layout == "NFT" else p @ b for b, p in zip(banks, powers, strict=True)]
    assert_near_peak(mels, expected, 2e-6)


def test_mel_filters_of_an_odd_nfft_lie_at_the_right_frequencies(tmp_path):
    tone = np.sin(2 * np.pi * 3000 * np.arange(150) / 9000)  # Bin 5 of 15.

    def ops(sound):
        power = fn.spectrogram(sound, nfft=15, window_fn="rectangular", center_windows=False)
        band = {"freq_low": 2950, "freq_high": 3050, "normalize": False}
        return fn.mel_filter_bank(power, nfilter=1, **band)

    [mel] = heard(save_sounds(tmp_path, [tone], rate=9000), ops)
    assert mel.item() == pytest.approx(7.5**2, rel=0.01)


def test_decibels(mono, backend):
    def ops(sound):
        power = fn.spectrogram(sound, nfft=64)
        given = fn.to_decibels(power, multiplier=20, reference=0.5, cutoff_db=-90)
        return power, fn.to_decibels(power), given, fn.to_decibels(power, reference=1, top_db=30)

    powers, own, given, ranged = heard(mono, ops, **backend)
    powers = [power.astype(np.float64).clip(1e-30) for power in powers]
    assert_same(own, [(10 * np.log10(p / p.max())).clip(-200) for p in powers], 3e-5)
    assert_same(given, [(20 * np.log10(p / 0.5)).clip(-90) for p in powers], 3e-5)
    assert_same(ranged, [10 * np.log10(p.clip(p.max() / 1000)) for p in powers], 3e-5)
    assert all(each.max() == 0 for each in own)


def test_decibels_of_silence(tmp_path, device):
    [found] = heard(save_sounds(tmp_path, [np.zeros(9)]), fn.to_decibels, device=device)
    assert (found == -200).all()


@pytest.mark.parametrize("layout", ["NFT", "NTF"])
def test_mfcc_is_scipys_dct(mono, device, layout):
    from scipy.fft import dct

    def ops(sound):
        mel = fn.mel_filter_bank(fn.spectrogram(sound, layout=layout), nfilter=24)
        levels = fn.to_decibels(mel, top_db=80)
        return levels, fn.mfcc(levels, n_mfcc=13), fn.mfcc(levels, normalize=False, lifter=22)

    found = heard(mono, ops, device=device)
    levels, plain, lifted = ([x if layout == "NFT" else x.T for x in each] for each in found)
    lifter = 1 + 11 * np.sin(np.pi * np.arange(1, 21) / 22)[:, None]
    assert_near_peak(plain, [dct(x, axis=0, norm="ortho")[:13] for x in levels], 2e-6)
    assert_near_peak(lifted, [dct(x, axis=0)[:20] / 2 * lifter for x in levels], 1e-5)


@pytest.mark.parametrize("reference", [0, 0.01, 1e9])
def test_the_nonsilent_region_is_found_and_cut_out(tmp_path, backend, reference):
    sounds = [np.pad(x[:, 0], (n * 900, 3000 - n * 700)) for n, x in enumerate(SOUNDS)]
    sounds.append(np.zeros(100, np.float32))

    def ops(sound):
        options = {"cutoff_db": -20, "reference_power": reference, "window_length": 16}
        begin, length = fn.nonsilent_region(sound, **options)
        return begin, length, fn.slice(sound, anchor=[begin], shape=[length])

    found = heard(save_sounds(tmp_path, sounds), ops, **backend)
    for sound, begin, length, part in zip(sounds, *found, strict=True):
        power = np.convolve(sound.astype(np.float64) ** 2, np.ones(16))[: len(sound)] / 16
        loud = np.flatnonzero(power >= 0.01 * (reference or power.max()))
        start, end = (max(loud[0] - 15, 0), loud[-1] + 1) if len(loud) else (0, 0)
        assert (begin.tolist(), length.tolist()) == ([start], [end - start])
        assert_same([part], [sound[start:end, None]])


def test_gain(mono, device):
    def ops(sound):
        return fn.gain(sound, gain_db=-6), fn.gain(sound, gain_db=[0, 20])

    fixed, drawn = heard(mono, ops, device=device)
    assert_same(fixed, [x * np.float32(10 ** (-6 / 20)) for x in SOUNDS])
    factors = [y[0, 0] / x[0, 0] for x, y in zip(SOUNDS, drawn, strict=True)]
    assert len(set(factors)) == len(SOUNDS)
    assert 1 <= min(factors) <= max(factors) <= 10
    assert_same(drawn, [x * factor for x, factor in zip(SOUNDS, factors, strict=True)], 1e-6)


def ratio_in_decibels(sound, noise):
    return 10 * np.log10(np.square(sound, dtype=float).sum() / np.square(noise, dtype=float).sum())


def test_white_noise(tmp_path, device):
    from scipy.stats import kstest

    sounds = [speech_like(20000, 2), speech_like(20000, 2)]
    noisy = heard(
        save_sounds(tmp_path, sounds), lambda x: fn.add_noise(x, snr_db=10), device=device
    )
    first, second = ((y - x).reshape(-1) for x, y in zip(sounds, noisy, strict=True))
    assert ratio_in_decibels(sounds[0], first) == pytest.approx(10, abs=1e-4)
    assert kstest(first / first.std(), "norm").pvalue > 0.01
    for other in (second, np.roll(first, 1), np.roll(first, 2)):
        assert abs(np.corrcoef(first, other)[0, 1]) < 0.02


def test_noise_from_files_is_repeated(tmp_path, device):
    sounds = [speech_like(1000, 2), speech_like(50, 2), speech_like(50, 1)]
    noises = [speech_like(300, 1, seed=1), speech_like(300, 2, seed=2), np.zeros((7, 1))]
    folders = save_sounds(tmp_path / "a", sounds), save_sounds(tmp_path / "b", noises)

    def graph():
        rows = fn.readers.table({each.name: sorted(map(str, each.iterdir())) for each in folders})
        return fn.add_noise(fn.decoders.audio(rows["a"]), fn.decoders.audio(rows["b"]), snr_db=3)

    [noisy] = outputs(pipeline(graph, device=device))
    for sound, noise, found in zip(sounds[:2], noises, noisy, strict=False):
        added = np.broadcast_to(noise[np.arange(len(sound)) % 300], sound.shape)
        gain = 10 ** ((ratio_in_decibels(sound, added) - 3) / 20)
        assert_same([found], [sound + gain * added], 1e-6)
    assert_same(noisy[2:], sounds[2:])
    save_sounds(folders[1], noises, rate=8000)
    with pytest.raises(DataError, match="rate is 16000, and that of its noise is 8000"):
        outputs(pipeline(graph))


@pytest.mark.parametrize("layout", ["NFT", "NTF"])
def test_spec_augment(tmp_path, device, layout):
    def ops(sound):
        power = fn.spectrogram(sound, nfft=38, window_step=10, layout=layout)
        masks = {"frequency_masks": 1, "frequency_width": 3, "time_masks": 1, "time_share": 0.1}
        return power, fn.spec_augment(power, fill_value=-1, **masks)

    found = heard(save_sounds(tmp_path, SOUNDS[2:3] * 60), ops, device=device, batch_size=30)
    bands = []
    for power, masked in zip(*found, strict=True):
        power, masked = (power, masked) if layout == "NFT" else (power.T, masked.T)
        bins, frames = ((masked == -1).all(axis=axis) for axis in (1, 0))
        assert (masked == np.where(bins[:, None] | frames, -1, power)).all()
        bands.append([np.flatnonzero(each) for each in (bins, frames)])
    assert all((np.diff(band) == 1).all() for both in bands for band in both)
    assert {len(bins) for bins, _ in bands} == {0, 1, 2, 3}
    assert {len(frames) for _, frames in bands} == {0, 1, 2, 3, 4}  # A tenth of 40.
    assert {0, 19} <= {place for bins, _ in bands for place in bins}


def test_crops_and_padding(mono, backend):
    def ops(sound):
        crops = (fn.audio_crop(sound, 400, position=position) for position in (None, 0, 1))
        power = fn.spectrogram(sound, nfft=8)
        return (
            *crops,
            fn.pad(sound),
            fn.audio_lengths(sound),
            fn.pad(power),
            fn.audio_lengths(power),
        )

    drawn, first, last, padded, lengths, spectra, frames = heard(mono, ops, batch_size=5, **backend)
    assert_same(first, [np.pad(x, ((0, 400), (0, 0)))[:400] for x in SOUNDS])
    assert_same(last, first[:3] + [x[-400:] for x in SOUNDS[3:]])
    for sound, crop in zip(SOUNDS[3:], drawn[3:], strict=True):
        start = sound[:, 0].tolist().index(crop[0, 0])
        assert start > 0
        assert_same([crop], [sound[start : start + 400]])
    assert_same(padded, [np.pad(x, ((0, 4097 - len(x)), (0, 0))) for x in SOUNDS])
    assert lengths == LENGTHS
    assert frames == [length // 256 + 1 for length in LENGTHS]
    for power, count in zip(spectra, frames, strict=True):
        assert power.shape == (5, 17)
        assert power[0, :count].all()
        assert not power[:, count:].any()


def every_op(sound):
    sound = fn.resample(sound, resample_rate=fn.random.uniform(sound, range=[0.9, 1.1]) * 16000)
    sound = fn.add_noise(fn.gain(fn.preemphasis_filter(sound), gain_db=[-3, 3]), snr_db=[10, 30])
    begin, length = fn.nonsilent_region(sound, cutoff_db=-3, window_length=64)
    sound = fn.slice(sound, anchor=[begin], shape=[length])
    mel = fn.mel_filter_bank(
        fn.spectrogram(sound, nfft=70, window_step=40), nfilter=12, sample_rate=16000
    )
    features = fn.normalize(fn.mfcc(fn.to_decibels(mel, top_db=60), n_mfcc=7), axes=[1])
    return fn.cast(fn.spec_augment(features, frequency_width=2, time_width=3), "float16"), features


def test_devices_simd_levels_and_batch_sizes_give_the_same_bits(mono, gpu):
    expected, best = heard(mono, every_op), _native.simd_level()
    results = [heard(mono, every_op, device=gpu, batch_size=3, optimize=False)]
    try:
        for level in _native.simd_levels():
            _native.set_simd_level(level)
            results.append(heard(mono, every_op, batch_size=1))
    finally:
        _native.set_simd_level(best)
    for result in results:
        for found, wanted in zip(result, expected, strict=True):
            assert_same(found, wanted)


def test_arrays_from_elsewhere_serve_as_waveforms(mono, device):
    levels = [(x[:, 0] * 1000).astype(np.int16) for x in SOUNDS]

    def graph():
        fn.readers.file(mono, media="audio")
        sound = fn.resample(given(levels), input_rate=8000, resample_rate=16000)
        return sound, fn.mel_filter_bank(
            fn.spectrogram(sound), nfilter=3, output_datatype="float16"
        )

    sounds, mels = outputs(pipeline(graph, device=device))
    assert_same(sounds, [resampled(x, 8000, 16000) for x in levels], 0.02)
    assert [(mel.dtype, len(mel)) for mel in mels] == [(np.float16, 3)] * len(SOUNDS)


@pytest.mark.parametrize(
    ("ops", "message"),
    [
        (lambda x: fn.mel_filter_bank(x), "must be a spectrogram"),
        (lambda x: fn.spectrogram(fn.spectrogram(x)), "must be a waveform"),
        (lambda x: fn.spectrogram(x, nfft=64, window_length=65), "nfft must be"),
        (lambda x: fn.spectrogram(x, nfft=4099), "prime factor 4099"),
        (lambda x: fn.spectrogram(x, power=3), "power must be"),
        (lambda x: fn.spectrogram(x, window_fn=[1, 2], window_length=3), "has 2 weights"),
        (lambda x: fn.spectrogram(x, window_fn="povey"), "one of 'hann'"),
        (
            lambda x: fn.mel_filter_bank(fn.spectrogram(x), sample_rate=8e3, freq_high=5e3),
            "0 to 4000",
        ),
        (lambda x: fn.mfcc(fn.mel_filter_bank(fn.spectrogram(x), nfilter=8)), "8 bins, and n_mfcc"),
        (lambda x: fn.resample(given(SOUNDS), resample_rate=8000), "give input_rate"),
        (lambda x: fn.mel_filter_bank(fn.spectrogram(given(SOUNDS))), "give sample_rate"),
    ],
)
def test_wrong_graphs(mono, ops, message):
    with pytest.raises(GraphError, match=message):
        heard(mono, ops)


@pytest.mark.parametrize(
    ("shape", "ops", "message"),
    [
        ((900, 2), fn.spectrogram, "2 channels. Decode it with downmix=True"),
        ((2000, 1), lambda x: fn.resample(fn.transpose(x), resample_rate=8e3), "Swap its axes"),
        ((100, 1), lambda x: fn.spectrogram(x, center_windows=False), "a window takes 512"),
        ((100, 1), lambda x: fn.resample(x, resample_rate=1.1), "over 1024 times off"),
        ((100, 1), lambda x: fn.mel_filter_bank(fn.spectrogram(x), freq_high=9e3), "0 to 8000"),
    ],
)
def test_samples_that_do_not_suit_an_op(tmp_path, shape, ops, message):
    with pytest.raises(DataError, match=rf"000\.wav.*{message}"):
        heard(save_sounds(tmp_path, [speech_like(*shape)]), ops)


def golden_spectrogram(sound):
    return fn.spectrogram(sound, nfft=512, window_length=320, window_step=160)


# Each file, its op, the shape of a row, and the tolerance as a share of the peak. RPP resamples
# through a table that is 1.5e-4 from the formula.
GOLDEN = {
    "pre_emphasis_filter": (fn.preemphasis_filter, (-1, 1), 2e-7),
    "to_decibels": (
        lambda x: fn.to_decibels(x, multiplier=np.log(10), reference=1, cutoff_db=np.log(1e-20)),
        (-1, 1),
        2e-7,
    ),
    "spectrogram": (golden_spectrogram, (257, 225), 1e-6),
    "mel_filter_bank": (
        lambda x: fn.mel_filter_bank(golden_spectrogram(x), nfilter=80),
        (80, 225),
        1e-6,
    ),
    "resample": (lambda x: fn.resample(x, resample_rate=18400), (-1, 1), 4e-4),
    "slice": (lambda x: fn.slice(x, anchor=[10], shape=[fn.audio_lengths(x) / 2]), (-1, 1), 0),
}
GOLDEN_SIZES = {
    "spectrogram": [225, 211, 214],
    "mel_filter_bank": [225, 211, 214],
    "resample": [41216, 38732, 39284],
    "slice": [17920, 16840, 17080],
}


@pytest.mark.parametrize("name", GOLDEN)
def test_rpps_golden_outputs(data, device, name):
    folder, (ops, shape, share) = data("audio/rpp"), GOLDEN[name]

    def graph():
        paths = [str(folder / f"sample{number}.wav") for number in (1, 2, 3)]
        return ops(fn.decoders.audio(fn.readers.table({"sound": paths})["sound"]))

    [found] = outputs(pipeline(graph, device=device))
    time_axis = int(shape[1] > 1)
    assert [x.shape[time_axis] for x in found] == GOLDEN_SIZES.get(name, [35840, 33680, 34160])
    if name == "slice":  # RPP's own test has cut two tails off.
        found = [x[:length] for x, length in zip(found, (17920, 16832, 17064), strict=True)]
    golden = np.fromfile(folder / f"{name}.bin", np.float32).reshape(3, *shape)
    expected = [row[: len(x), : x.shape[1]] for row, x in zip(golden, found, strict=True)]
    assert_near_peak(found, expected, share)


def test_rpps_downmix_and_regions(data, device):
    folder = data("audio/rpp")
    [mixed] = heard(folder / "multi_channel", decode={"downmix": True}, device=device)
    assert_same([mixed[:, 0]], [np.fromfile(folder / "down_mixing.bin", np.float32)])

    def graph():
        files, _ = fn.readers.file(folder, file_filters="sample?.wav", class_names=[])
        return fn.nonsilent_region(fn.decoders.audio(files))

    found = np.hstack(outputs(pipeline(graph, device=device)))
    assert found.tolist() == [[0, 35840], [0, 33680], [0, 34160]]


@pytest.mark.parametrize("source", ["generated", "speech"])
def test_whispers_features_are_those_of_transformers(tmp_path, data, device, source):
    extractor = pytest.importorskip("transformers").WhisperFeatureExtractor()
    if source == "speech":
        folder = data("audio/speech")
    else:
        folder = save_sounds(tmp_path, [speech_like(500_000)], "flac")
    sounds = [soundfile.read(path, dtype="float32")[0] for path in sorted(folder.iterdir())]
    expected = extractor(sounds, sampling_rate=16000, return_tensors="np").input_features
    decode = {"sample_rate": 16000, "downmix": True}
    assert_same(heard(folder, whisper_features, decode, device=device), expected, 1e-4)
