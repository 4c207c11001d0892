"""fn.decoders.video gives a plain decode's frames from any field, and reads only what it needs."""

import contextlib
import os
import shutil
import uuid
import zipfile

import numpy as np
import pytest
from support import outputs, pipeline, remote_data
from support.record_files import write_tar
from support.s3_server import s3_client, storage_options
from support.video_files import error, index_of, read, reference, repeated, write_video
from support.video_sources import LOCAL, REMOTE, clips_of, field

import rocal
from rocal import DataError, fn
from rocal.loaders.decoders.video import asking
from rocal.loaders.decoders.video.contents import Contents, Missing
from rocal.loaders.decoders.video.index import FOLDER
from rocal.loaders.decoders.video.scan import scan
from rocal.loaders.stores import file_set, members

pytestmark = pytest.mark.usefixtures("quick_workers")

cache, web = remote_data.cache, remote_data.web

ROUNDING, DEEP = 1, 2  # As in test_video.py.


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    return [
        write_video(folder / "a.mp4", 20, display=(90,)),
        write_video(folder / "b.webm", 9, (33, 47), "libvpx-vp9"),
        write_video(folder / "c.ts", 14, seed=1),
        write_video(folder / "d.avi", 11, codec="mpeg4"),
        write_video(
            folder / "e.mp4", 15, params="keyint=8:intra-refresh=1:bframes=0", size=(64, 96)
        ),
    ]


def check(paths, found, tolerance=ROUNDING):
    for path, clip, numbers, _ in zip(paths, *found, strict=True):
        assert error(clip, reference(path)[numbers]) <= tolerance, path


@pytest.mark.parametrize("kind", LOCAL + REMOTE)
def test_every_kind_of_field(tmp_path, videos, web, kind):
    found = clips_of(field(kind, videos, tmp_path, web.url), 5)
    assert [each.tolist() for each in found[1][:2]] == [[2, 6, 10, 14, 18], [0, 2, 4, 6, 8]]
    check(videos, found)


@pytest.fixture
def bucket():
    if not (endpoint := os.environ.get("ROCAL_TEST_S3")):
        pytest.skip("needs an S3 server at ROCAL_TEST_S3")
    client, name = s3_client(endpoint), uuid.uuid4().hex
    client.create_bucket(Bucket=name)

    def upload(key, path):
        client.put_object(Bucket=name, Key=key, Body=path.read_bytes())

    return f"s3://{name}", upload, storage_options(endpoint)


def test_every_frame_of_real_videos_from_a_file_a_tar_parquet_and_s3(tmp_path, data, bucket):
    paths = sorted(path for path in data("video").iterdir() if path.suffix != ".json")
    url, upload, options = bucket
    for number, path in enumerate(paths):
        upload(f"{number:02}{path.suffix}", path)
    fields = [field(kind, paths, tmp_path) for kind in ("files", "tar", "parquet")]
    fields.append(lambda: fn.readers.file(url, file_filters="*", storage_options=options)[0])

    def graph(files):
        # Offsets past the end repeat the last frame, and no video has over 310.
        clips = fn.decoders.video(files(), frames=0, offsets=list(range(310)), tone_map=False)
        return fn.crop(clips, crop=96, crop_pos_x=1, crop_pos_y=1), clips.padded

    found = [outputs(pipeline(lambda files=files: graph(files), 1)) for files in fields]
    for number, path in enumerate(paths):
        expected, (clip, padded) = reference(path), (each[number] for each in found[0])
        tolerance = DEEP if "10bit" in path.name else ROUNDING
        assert error(clip[padded == 0], expected[:, -96:, -96:]) <= tolerance, path
        assert all(error(other[0][number], clip) == 0 for other in found[1:]), path


def test_the_reader_takes_s3(videos, bucket):
    url, upload, options = bucket
    upload("jump/a.mp4", videos[0]), upload("walk/b.webm", videos[1])
    found = read(url, 9, step=9, storage_options=options)
    assert [(row[2], row[4]) for row in found] == [(0, "jump/a.mp4")] * 2 + [(1, "walk/b.webm")]
    assert error(found[2][0], reference(videos[1])) <= ROUNDING


@pytest.mark.parametrize(
    "root", ["a.zip", "a.zip/x/a.mp4", "a.zip/list.txt", "/list.txt", "/a.mp4?s=1"]
)
def test_the_reader_takes_zip_files_and_urls(tmp_path, videos, web, root):
    shutil.copy(videos[0], tmp_path)
    (tmp_path / "list.txt").write_text("a.mp4 0\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(videos[0], "x/a.mp4")
        archive.writestr("list.txt", "x/a.mp4 0\n")
    found = read(web.url + root if root[0] == "/" else tmp_path / root, 10, step=10)
    assert error(np.concatenate([row[0] for row in found]), reference(videos[0])) <= ROUNDING


def test_a_column_of_both_paths_and_urls(tmp_path, videos, web):
    shutil.copy(videos[1], tmp_path)
    names = [str(videos[0]), f"{web.url}/b.webm", str(videos[2])]
    check(videos[:3], clips_of(lambda: fn.readers.table({"video": names})["video"], 3))


def test_paired_videos_take_the_same_frames(tmp_path, backend):
    low = write_video(tmp_path / "low/a.mp4", 30)
    high = write_video(tmp_path / "high/a.mkv", 30, (64, 96), seed=1)

    def graph():
        files = fn.readers.file(low.parent, file_filters="*.mp4")[0]
        first = fn.decoders.video(files, 4, sampling="random", stride=3)
        partners = fn.readers.paired(files, high.parent, pattern="{stem}.mkv")
        return first, fn.decoders.video(partners, frames=first.frame_numbers), first.frame_numbers

    [small], [large], [numbers] = outputs(pipeline(graph, **backend))
    assert error(small, reference(low)[numbers]) <= ROUNDING
    assert error(large, reference(high)[numbers]) <= ROUNDING


def test_a_transform_takes_videos_and_stores_no_index(videos, cache, device):
    with rocal.transform(
        lambda files: fn.decoders.video(files, frames=[1, 8]), device=device
    ) as clips:
        found = clips([videos[0].read_bytes(), videos[1]])
    for clip, path in zip(found, videos, strict=False):
        assert error(clip, reference(path)[[1, 8]]) <= ROUNDING
    assert not (cache / FOLDER).exists()


@pytest.mark.parametrize("kind", ["files", "tar", "parquet", "urls"])
def test_indexes_are_kept_for_later_runs(tmp_path, videos, web, cache, kind):
    files = field(kind, videos[:2], tmp_path, web.url)
    clips_of(files, 2)
    entries = {path: path.stat().st_ino for path in (cache / FOLDER).iterdir()}
    check(videos[:2], clips_of(files, 3))
    assert len(entries) == 2
    assert entries == {path: path.stat().st_ino for path in (cache / FOLDER).iterdir()}


@pytest.mark.parametrize("kind", ["files", "tar", "parquet", "urls"])
def test_a_bad_video_is_named_or_skipped(tmp_path, videos, web, kind):
    (bad := tmp_path / "bad.mp4").write_bytes(videos[0].read_bytes()[:900])
    files = field(kind, [videos[0], bad, videos[1]], tmp_path, web.url)
    with pytest.raises(
        DataError, match=r"'decoders\.video'.*(001\.mp4|sample 1|row 1).*Invalid data"
    ):
        clips_of(files, 2)
    with contextlib.closing(
        pipeline(lambda: fn.decoders.video(files(), 2), on_error="skip")
    ) as pipe:
        assert [batch.valid.tolist() for batch in pipe] == [[True, False, True]]


def test_a_tar_gives_its_other_members_and_the_whole_video_too(tmp_path, videos):
    data, note = videos[0].read_bytes(), bytes(range(256)) * 200
    name = "long" * 40  # It takes a header of its own.
    members = [(f"{name}.bin", note), (f"{name}.mp4", data), (f"{name}.cls", b"7")]
    write_tar(
        tmp_path / "a.tar",
        [*members, ("b.webm", videos[1].read_bytes()), ("b.bin", b"x"), ("b.cls", b"8")],
    )

    def graph():
        samples = fn.readers.webdataset(tmp_path / "a.tar")
        files = samples["mp4;webm"]
        return fn.decoders.video(files, frames=[3]), files, samples["bin"], samples["cls"]

    clips, files, notes, labels = outputs(pipeline(graph))
    assert [each.tobytes() for each in (*files, *notes)] == [
        data,
        videos[1].read_bytes(),
        note,
        b"x",
    ]
    assert labels == [7, 8]
    assert error(clips[1], reference(videos[1])[3:4]) <= ROUNDING


def test_a_tar_sample_without_its_video_or_cut_short(tmp_path, videos):
    data = videos[0].read_bytes()
    shard = write_tar(tmp_path / "a.tar", [("0.mp4", data), ("1.cls", b"1"), ("2.mp4", data)])
    shard.write_bytes(shard.read_bytes()[: shard.read_bytes().rindex(data) + 99])
    pipe = pipeline(
        lambda: fn.decoders.video(fn.readers.webdataset(shard)["mp4"], 2), on_error="skip"
    )
    with contextlib.closing(pipe):
        assert [batch.valid.tolist() for batch in pipe] == [[True, False, False]]
    reasons = [each.reason for each in sorted(pipe.skipped, key=lambda each: each.path)]
    assert "it has no field 'mp4'" in reasons[0]
    assert "cut short" in reasons[1]


def test_a_tar_that_is_replaced_under_a_pipeline(tmp_path, videos):
    shard = write_tar(tmp_path / "a.tar", [("0.mp4", videos[0].read_bytes())])
    pipe = pipeline(
        lambda: fn.decoders.video(fn.readers.webdataset(shard)["mp4"], 2), on_error="skip"
    )
    with contextlib.closing(pipe):
        len(pipe)
        write_tar(shard, [("0.mp4", videos[4].read_bytes())])
        with pytest.raises(DataError, match="a shard has changed since the pipeline was built"):
            list(pipe)


@pytest.mark.parametrize("kind", ["urls", "remote zip"])
def test_little_of_a_long_remote_video_is_fetched(tmp_path, web, kind):
    short = write_video(tmp_path / "short.mp4", 20, (128, 160), params="keyint=20:qp=4")
    long = repeated(
        short, tmp_path / "long.mp4", file_set.LONG_BYTES // short.stat().st_size * 5 // 4
    )
    [clip], *_ = clips_of(field(kind, [long], tmp_path, web.url), frames=[1005, 1012])
    assert error(clip, reference(short)[[5, 12]]) <= ROUNDING
    listing = 5 << 20 if "zip" in kind else 0  # The zip file's own list lies in a cached block.
    assert sum(size for *_, size in web.reads()) < 0.05 * long.stat().st_size + listing


def test_a_long_member_of_a_local_zip_file_is_read_where_it_lies(tmp_path, videos, monkeypatch):
    monkeypatch.setattr(members, "LONG_BYTES", videos[1].stat().st_size)
    monkeypatch.setattr(asking, "SHORT_BYTES", 0)
    chosen = sorted(videos, key=lambda path: path.stat().st_size)
    assert chosen[0].stat().st_size <= members.LONG_BYTES < chosen[-1].stat().st_size
    check(chosen, clips_of(field("zip", chosen, tmp_path), 4))


def index_by_pieces(path):
    """The index as a worker makes it of a remote file, and the share of the file that it asks
    for."""
    data, pieces = np.fromfile(path, np.uint8), []
    while True:
        try:
            index = scan(Contents(path.name, len(data), pieces or [(0, data[:16])]), [])
            return index, sum(len(piece) for _, piece in pieces) / len(data)
        except Missing as missing:
            offset, size = missing.args
            pieces += [(0, data[:16]), (offset, data[offset : offset + size])]


MP4 = {
    "h264": ({}, True),
    "header first": ({"muxer": {"movflags": "faststart"}}, True),
    "sound": ({"audio_seconds": 8}, True),
    "edit list": ({"times": range(-9, 191)}, True),
    "hevc": ({"codec": "libx265"}, True),
    "av1": ({"codec": "libsvtav1"}, True),
    "vp9": ({"codec": "libvpx-vp9"}, False),
    "mpeg4": ({"codec": "mpeg4"}, False),
    "fragments": ({"muxer": {"movflags": "frag_keyframe+empty_moov"}}, False),
}


@pytest.mark.parametrize("name", MP4)
def test_an_index_from_the_header_is_that_from_the_whole_file(tmp_path, name):
    options, is_spared = MP4[name]
    path = write_video(tmp_path / "a.mp4", 200, (64, 96), **options)
    index, share = index_by_pieces(path)
    assert index.digest == index_of(path).digest
    assert (share < 0.9) == is_spared


def test_real_videos_get_the_same_index_from_pieces(data):
    for path in data("video").iterdir():
        if path.suffix != ".json":
            assert index_by_pieces(path)[0].digest == index_of(path).digest, path


def test_a_remote_video_that_must_be_read_whole_is_held_to_the_limit(
    tmp_path, videos, web, monkeypatch
):
    files = field("urls", videos[2:3], tmp_path, web.url)
    monkeypatch.setattr(rocal.limits, "_current", rocal.limits.Limits(file_bytes=1000))
    with pytest.raises(DataError, match=r"000\.ts: \d+ bytes of it are needed at once.*file_bytes"):
        clips_of(files, 2)
