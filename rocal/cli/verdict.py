"""Says what limits a pipeline's rate, from measurements alone."""

from dataclasses import dataclass
from typing import NamedTuple

from rocal.cli.info import INSTALL_LIBJPEG
from rocal.cli.output import counted

# Shares of the time. Even a bottleneck is not always busy, because of pauses between batches.
_SATURATED, _NO_TIME_TO_SPARE = 0.7, 0.8
_PLANNING_SECONDS = 3e-3  # Planning takes about 1 ms a batch, and seldom more than this.
_MINOR = 0.2  # A share that is too small to be worth advice.
_COMPUTING = 0.65  # A thread that gets a smaller share of a core is being held up by others.
_CACHED_READ_SECONDS = 200e-6  # A file in the page cache takes about 30 microseconds,
_CACHED_READ_RATE = 1e9  # and comes at several GB a second.
_SCALABLE = 16  # Source pixels for an output pixel. Past this, most crops can be decoded at half.
_WAIT_FOR_VIDEO = "wait for video"


class Stage(NamedTuple):
    """One kind of work on a batch, and the time that it takes."""

    name: str
    kind: str  # plan, call, wait, read, upload, decode or stage.
    place: str  # python, threads or gpu.
    seconds: float  # For a batch, summed over threads or streams.


@dataclass(frozen=True)
class Measurements:
    """All that was measured of a pipeline. Seconds are for one batch."""

    seconds: float
    python_seconds: float  # The looping thread's, when it is not asleep.
    thread_seconds: float  # Summed over the native threads.
    cpu_seconds: float  # The whole process's.
    stages: list[Stage]
    batch_size: float
    threads: int
    cores: int
    on_gpu: bool = False
    idle_gpu: bool = False  # Whether there is one that the pipeline does not use.
    source: str = "files"  # Or records, remote, video or python.
    # These five are means over the first batch, and 0 where they do not apply.
    file_bytes: float = 0
    source_pixels: float = 0
    output_pixels: float = 0
    jpeg_share: float = 0
    skipped_share: float = 0
    has_audio: bool = False
    has_libjpeg: bool = True
    decoder_on_host: bool = False  # As device="cpu" asks.
    scaled_decode: bool = False
    optimized: bool = True
    batches: int = 0  # Those that gave the rate.
    epochs: int = 0  # Those that were finished.
    first_batch_seconds: float = 0

    def spent(self, place: str, *kinds: str) -> float:
        return sum(s.seconds for s in self.stages if s.place == place and s.kind in kinds)

    def slowest(self, place: str, kind: str) -> str:
        alike = (s for s in self.stages if (s.place, s.kind) == (place, kind))
        return max(alike, key=lambda stage: stage.seconds).name

    @property
    def uses_video_workers(self) -> bool:
        """Whether other processes decode, as they do for video and for lossy audio."""
        return self.source == "video" or any(s.name == _WAIT_FOR_VIDEO for s in self.stages)

    @property
    def python_load(self) -> float:
        return min(self.python_seconds / self.seconds, 1)

    @property
    def thread_load(self) -> float:
        return min(self.thread_seconds / self.threads / self.seconds, 1)

    @property
    def gpu_load(self) -> float:
        return self.spent("gpu", "upload", "decode", "stage") / self.seconds


class Verdict(NamedTuple):
    """What limits the rate, as a keyword and as a sentence, and what to change."""

    bottleneck: str
    summary: str
    advice: list[str]


def judge(m: Measurements) -> Verdict:
    """Finds the bottleneck, and what to change."""
    if m.skipped_share >= _MINOR:
        summary = "So many samples are bad that the time goes on making batches again."
        return Verdict("bad-samples", summary, ["Find them with `rocal check`, and remove them."])
    host = max(m.python_load, m.thread_load)
    # Streams overlap, so their sum proves nothing while the host has no time to spare.
    if m.gpu_load >= max(host, _SATURATED) and host < _NO_TIME_TO_SPARE:
        return _gpu(m)
    # Video workers share the cores with the threads, which then only look busy.
    mostly_waits = m.uses_video_workers and m.spent("python", "wait") > m.python_seconds
    if mostly_waits and m.slowest("python", "wait") == _WAIT_FOR_VIDEO:
        return _video(m) if m.output_pixels or not m.has_audio else _lossy_audio(m)
    if host >= _SATURATED:
        return _python(m) if m.python_load > m.thread_load else _threads(m)
    if m.source == "remote":
        advice = ["Run in the store's own region, or raise num_threads, which adds fetchers."]
        advice += ["Set ROCAL_REMOTE_CACHE_GB above the data's size, for quicker later epochs."]
        return Verdict("network", "The pipeline mostly waits for the object store.", advice)
    advice = ["Raise prefetch_queue_depth or batch_size, so that more work is under way at once."]
    return Verdict("latency", "Nothing is busy for long: the stages wait for each other.", advice)


def _video(m: Measurements) -> Verdict:
    advice = [
        *_more_cores(m),
        "Store the videos at about the size that you train at, with a key frame every second.",
        "Take clips that span fewer frames: the frames between them are decoded too.",
    ]
    return Verdict("video", "Decoding video is the limit: the loop mostly waits for it.", advice)


def _lossy_audio(m: Measurements) -> Verdict:
    advice = [*_more_cores(m), "Store the audio as FLAC or WAV, which native threads decode."]
    summary = "Decoding audio in the video workers is the limit: the loop mostly waits for it."
    return Verdict("decoding", summary, advice)


def _python(m: Measurements) -> Verdict:
    busy = f"Python's thread is busy {m.python_load:.0%} of the time"
    if m.spent("python", "call") > m.spent("python", "plan"):
        return Verdict(
            "python-function",
            f"The Python function in {m.slowest('python', 'call')} is the limit: {busy}.",
            [
                "Replace it with built-in ops or arithmetic on edges: see docs/extending.md.",
                "Or pass batch_processing=True, and have it work on whole arrays.",
                "More threads will not help: it runs on the thread that loops.",
            ],
        )
    if m.source == "python" and m.python_seconds > _PLANNING_SECONDS:
        advice = ["Have it yield paths or encoded files, and leave decoding to fn.decoders.image."]
        return Verdict("python-source", f"The Python source is the limit: {busy}.", advice)
    each = f"{m.python_seconds * 1e3:.2f} ms a batch"
    fix = "Raise batch_size: planning costs little more for a large batch than for a small one."
    if m.python_seconds > _PLANNING_SECONDS:  # Then it grows with the samples or their objects.
        fix = "Use fewer ops and outputs: each is planned for every batch."
    others = "More threads will not help, but more processes will, with a shard each."
    return Verdict("planning", f"Planning batches is the limit: {busy}, at {each}.", [fix, others])


def _threads(m: Measurements) -> Verdict:
    spent = {kind: m.spent("threads", kind) for kind in ("read", "decode", "stage")}
    kind = max(spent, key=spent.__getitem__)
    share = spent[kind] / (sum(spent.values()) or 1)
    busy = f"it is {share:.0%} of the work of {counted(m.threads, 'thread')}"
    busy += f", busy {m.thread_load:.0%} of the time"
    if kind == "read":
        return _reading(m, busy)
    advice = _more_cores(m)
    runnable = (m.thread_seconds - spent["read"]) / m.threads * min(m.threads, m.cores)
    has_own_processes = m.uses_video_workers or m.source == "remote"
    if not has_own_processes and m.cpu_seconds < _COMPUTING * runnable:
        cores = m.cpu_seconds / m.seconds
        advice.insert(0, f"Free some cores: other programs left this one only {cores:.1f}.")
    if not m.optimized:
        advice.append("Leave optimize=True, which fuses ops and crops as it decodes.")
    if m.idle_gpu:
        decodes = "decodes JPEG and PNG and " if m.source_pixels else ""
        advice.append(f'Use the GPU: device="gpu" {decodes}runs the ops there.')
    if kind == "decode":
        summary = f"Decoding on the host is the limit: {busy}."
        return Verdict("decoding", summary, _decoding(m) + advice)
    name = m.slowest("threads", kind) if spent[kind] else "the graph"
    if m.output_pixels:
        advice.append("Shrink or crop the images first, so that later ops have fewer pixels.")
    elif m.has_audio:
        advice.append("Crop the waveforms first, and store them at the rate that you train at.")
    return Verdict("ops", f"Running the ops is the limit: {busy}. The slowest is {name}.", advice)


def _reading(m: Measurements, busy: str) -> Verdict:
    each = m.spent("threads", "read") / m.batch_size
    if each > _CACHED_READ_SECONDS + m.file_bytes / _CACHED_READ_RATE:
        advice = [
            "Copy the data to a local SSD.",
            f"Try num_threads={4 * m.threads}: a thread that waits for a read needs no core.",
        ]
        if m.source == "files":
            advice.append("Pack small files into tar shards or TFRecords.")
        summary = f"Storage is the limit, at {each * 1e3:.2f} ms a sample: {busy}."
        return Verdict("storage", summary, advice)
    summary = f"Reading is the limit, though storage is quick, at {each * 1e6:.0f} us a sample"
    return Verdict("reading", f"{summary}: {busy}.", _more_cores(m) + _smaller_files(m))


def _decoding(m: Measurements) -> list[str]:
    advice = []
    if m.on_gpu and m.decoder_on_host:
        advice.append('Take device="cpu" off the decoder, so that the GPU decodes JPEG and PNG.')
    elif m.on_gpu and m.scaled_decode:
        advice.append("Take the size arguments off the decoder: the GPU decodes only full size.")
    elif m.on_gpu and m.jpeg_share:
        advice.append("Make progressive files baseline with jpegtran: the GPU is fastest at those.")
    if m.source_pixels and m.jpeg_share < 1 - (0 if m.on_gpu else _MINOR):
        others = f"{1 - m.jpeg_share:.0%} are in other formats"
        advice.append(f"Store the images as JPEG, which decodes fastest: {others}.")
    if m.jpeg_share and not m.has_libjpeg:
        advice.append(f"This build decodes JPEG more slowly: {INSTALL_LIBJPEG}.")
    if _is_large(m) and m.jpeg_share and not (m.on_gpu or m.scaled_decode):
        side = round(m.output_pixels**0.5)
        advice.append(f"Give the decoder min_decoded_size={2 * side}, to decode at a lower scale.")
    return advice + _smaller_files(m)


def _gpu(m: Measurements) -> Verdict:
    spent = {kind: m.spent("gpu", kind) for kind in ("upload", "decode", "stage")}
    kind = max(spent, key=spent.__getitem__)
    share = f"{spent[kind] / sum(spent.values()):.0%} of its time"
    work = {"upload": "uploading", "decode": "decoding"}.get(kind) or "running the ops"
    advice = _smaller_files(m)
    if kind == "stage":
        advice.append(f"Lighten {m.slowest('gpu', kind)}, or output float16 in place of float32.")
    advice.append("Raise batch_size, which fills the GPU better, or give each GPU a pipeline.")
    return Verdict("gpu", f"The GPU is the limit, and {work} takes {share}.", advice)


def _is_large(m: Measurements) -> bool:
    return m.source_pixels > _SCALABLE * m.output_pixels > 0


def _smaller_files(m: Measurements) -> list[str]:
    if not _is_large(m):
        return []
    ratio = f"{m.source_pixels / m.output_pixels:.0f} times the output"
    return [f"Store the images smaller: at {m.source_pixels / 1e6:.1f} megapixels, {ratio}."]


def _more_cores(m: Measurements) -> list[str]:
    if m.threads < m.cores:
        return [f"Raise num_threads from {m.threads} to {m.cores}, one for each core."]
    return [f"Run on more cores: with only {m.cores}, more threads will not help."]
