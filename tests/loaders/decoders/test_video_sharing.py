"""Neighbouring batches share their decoding, and no result depends on that."""

import contextlib

import numpy as np
import pytest
from support import pipeline
from support.video_files import error, reading, reference, rows, spoil_packet, write_video
from support.video_sources import table_of

from rocal import fn
from rocal.loaders.decoders.video import clips

pytestmark = pytest.mark.usefixtures("quick_workers")

ROUNDING = 1


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("one") / "a.mp4", 90, params="keyint=45:bframes=2")


def frames_decoded(pipe):
    """In one epoch, with no batch made ahead."""
    with contextlib.closing(pipe):
        pipe.engine.open().maker.in_flight = 0
        return rows(pipe), pipe.stats()["video_frames"]


@pytest.mark.parametrize("bytes_ahead", [0, 20_000, clips._BYTES_AHEAD])
def test_sliding_clips_decode_each_frame_once(video, device, monkeypatch, bytes_ahead):
    monkeypatch.setattr(clips, "_BYTES_AHEAD", bytes_ahead)
    found, count = frames_decoded(reading(video, 8, 4, {"device": device}, stride=2))
    whole = reference(video)
    assert all(error(clip, whole[numbers]) <= ROUNDING for clip, numbers, *_ in found)
    assert (len(found), count) == (76, 90)


def test_the_frames_ahead_spare_going_back_to_the_key_frame(video, monkeypatch):
    started, original = [], clips.Dispatcher.start

    def start(self, backend, rows, wishes, mode):
        started.extend(wishes)
        return original(self, backend, rows, wishes, mode)

    monkeypatch.setattr(clips.Dispatcher, "start", start)
    frames_decoded(reading(video, 8, 4))
    assert len(started) == 4  # For each key frame: the first batch's run, and one for the rest.


def test_nothing_is_kept_from_epoch_to_epoch(video):
    with contextlib.closing(reading(video, 4, sampling="uniform")) as pipe:
        pipe.engine.open().maker.in_flight = 0
        rows(pipe), rows(pipe)
        assert pipe.stats()["video_frames"] == 8


@pytest.mark.parametrize("in_flight", [0, 6])
def test_damage_ahead_of_a_batch_does_not_spoil_it(tmp_path, in_flight):
    path = write_video(tmp_path / "a.mp4", 30, params="keyint=30:bframes=0")
    expected = reference(path)
    spoil_packet(path, 20)

    def graph():
        table = table_of(path, number=range(30))
        return fn.decoders.video(table["video"], frames=table["number"])

    with contextlib.closing(pipeline(graph, 2, on_error="skip", num_threads=1)) as pipe:
        pipe.engine.open().maker.in_flight = in_flight
        loop = iter(pipe)
        batches = [next(loop) for _ in range(11)]
    assert np.concatenate([batch.valid for batch in batches]).tolist() == [True] * 20 + [False] * 2
    found = np.concatenate([batch[0].numpy()[:, 0] for batch in batches[:10]])
    assert error(found, expected[:20]) <= ROUNDING


def test_seeking_away_leaves_no_batch_waiting_for_dropped_work(video):
    whole = reference(video)
    with contextlib.closing(reading(video, 8, 4)) as pipe:
        next(loop := iter(pipe))
        state = pipe.state_dict()
        next(loop)
        for _ in range(3):
            pipe.load_state_dict(state)
            batch = next(iter(pipe))
            assert error(batch[0].numpy(), whole[batch[1].numpy()]) <= ROUNDING
            assert batch[1][0][0] == 4
