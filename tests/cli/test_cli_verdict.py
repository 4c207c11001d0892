"""The verdicts of `rocal bench`, from made-up measurements in milliseconds a batch."""

import numpy as np
import pytest

from rocal.cli.verdict import Measurements, Stage, judge

PHOTOS = {"file_bytes": 108e3, "source_pixels": 200e3, "output_pixels": 224**2, "jpeg_share": 1}
LARGE = {"file_bytes": 4e6, "source_pixels": 12e6}
AUDIO = {**dict.fromkeys(PHOTOS, 0), "has_audio": True}


def measured(wall, cpu=None, threads=16, cores=16, batch_size=256, **values):
    """A value such as threads_read is a stage's time."""
    stages = []
    for key in list(values):
        place, _, name = key.partition("_")
        if place in ("python", "threads", "gpu"):
            name = name.replace("_", " ")
            stages.append(Stage(name, name.split()[0], place, values.pop(key) / 1e3))
    python, native = (
        sum(stage.seconds for stage in stages if stage.place == place and stage.kind != "wait")
        for place in ("python", "threads")
    )
    cpu = min(python + native, cores * wall / 1e3) if cpu is None else cpu / 1e3
    facts = {"on_gpu": any(stage.place == "gpu" for stage in stages), **PHOTOS, **values}
    return Measurements(
        wall / 1e3, python, native, cpu, stages, batch_size, threads, cores, **facts
    )


def on_cpu(wall=16, **values):
    usual = {"python_plan": 1, "threads_read": 8, "threads_decode": 190, "threads_stage": 50}
    return measured(wall, **usual | values)


def on_gpu(wall, **values):
    """As an H100 runs the ImageNet recipe."""
    usual = {"python_plan": 0.95, "threads_read": 7.7, "gpu_upload": 0.6, "gpu_decode": 2.4}
    return measured(wall, **usual | {"gpu_stage": 0.3} | values)


@pytest.mark.parametrize(
    ("measurements", "bottleneck", "said", "unsaid"),
    [
        (on_cpu(), "decoding", "more threads will not help", "Store"),
        (on_cpu(125, threads=2), "decoding", "from 2 to 16", "other programs"),
        (on_cpu(cpu=60), "decoding", "other programs", "GPU"),
        (on_cpu(cores=2), "decoding", "with only 2", "other programs"),
        (on_cpu(idle_gpu=True), "decoding", 'device="gpu"', "libjpeg"),
        (on_cpu(has_libjpeg=False), "decoding", "libjpeg-dev", "Store"),
        (on_cpu(jpeg_share=0, has_libjpeg=False), "decoding", "as JPEG", "libjpeg"),
        (on_cpu(**LARGE), "decoding", "min_decoded_size=448", "as JPEG"),
        (on_cpu(**LARGE, scaled_decode=True), "decoding", "12.0 megapixels", "min_decoded"),
        (on_cpu(optimized=False), "decoding", "optimize=True", "Store"),
        (on_cpu(60, threads_stage_blur=700), "ops", "stage blur", "JPEG"),
        (on_cpu(100, threads_read=1300, cpu=260), "storage", "tar shards", "more cores"),
        (on_cpu(100, threads_read=1300, source="records"), "storage", "=64", "tar shards"),
        (on_cpu(90, python_call_mine=85), "python-function", "call mine", "Raise"),
        (on_cpu(90, python_plan=85, source="python"), "python-source", "yield paths", "Raise"),
        (on_cpu(90, python_wait_for_read=80, source="remote"), "network", "CACHE_GB", "SSD"),
        (on_cpu(90, python_wait_for_threads=80), "latency", "prefetch_queue_depth", "cores"),
        (on_cpu(python_wait_for_video=12, source="video"), "video", "key frame", "JPEG"),
        # fn.decoders.video takes its files from any reader.
        (on_cpu(python_wait_for_video=12), "video", "key frame", "JPEG"),
        (on_cpu(python_wait_for_video=12, **AUDIO), "decoding", "FLAC", "key frame"),
        (on_cpu(60, threads_stage_mfcc=700, idle_gpu=True, **AUDIO), "ops", "waveforms", "JPEG"),
        (on_cpu(skipped_share=0.5), "bad-samples", "rocal check", "cores"),
        (on_cpu(40, python_plan=38), "planning", "fewer ops", "Raise"),
        # The streams' sum is three times the wall time in the first of these.
        (on_gpu(1.1), "planning", "Raise batch_size", "num_threads"),
        (on_gpu(1.1, source="python"), "planning", "Raise batch_size", "yield"),
        (on_gpu(2.13, threads=4), "reading", "from 4 to 16", "SSD"),
        (on_gpu(8.1, threads=1, python_plan=1.84), "reading", "from 1 to 16", "SSD"),
        (on_gpu(37, threads_read=250, gpu_decode=90, **LARGE), "gpu", "megapixels", "threads"),
        (on_gpu(3, gpu_stage_blur=9), "gpu", "stage blur", "megapixels"),
        (on_gpu(14, threads_decode=200), "decoding", "jpegtran", 'device="cpu"'),
        (on_gpu(14, threads_decode=200, decoder_on_host=True), "decoding", '"cpu" off', "jpegtran"),
        (on_gpu(14, threads_decode=200, scaled_decode=True), "decoding", "full size", "jpegtran"),
        (on_gpu(14, threads_decode=200, jpeg_share=0), "decoding", "as JPEG", "jpegtran"),
    ],
)
def test_verdict(measurements, bottleneck, said, unsaid):
    verdict = judge(measurements)
    text = " ".join([verdict.summary, *verdict.advice])
    assert verdict.bottleneck == bottleneck
    assert said in text
    assert unsaid not in text


def test_any_measurements_get_advice():
    rng = np.random.default_rng(0)
    names = ["python_call", "python_wait_for_video", "gpu_upload", "gpu_decode", "gpu_stage"]
    names += ["threads_read", "threads_decode", "threads_stage"]
    for _ in range(500):
        times = {name: rng.choice([0, rng.exponential()]) for name in names if rng.random() < 0.5}
        source = rng.choice(["files", "records", "remote", "video", "python"])
        facts = {key: 0 for key in PHOTOS if rng.random() < 0.3}
        m = measured(1, threads=2, python_plan=rng.random(), source=source, **times, **facts)
        assert judge(m).advice
