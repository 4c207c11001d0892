"""Against a real S3 server, which tests/support/s3_server.py starts."""

import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import remote_data
from support.record_files import encoded
from support.remote_data import SHUFFLED, everything, files, tars, write_shards
from support.s3_server import KEY, s3_client, storage_options

from rocal import DataError

cache = remote_data.cache

ENDPOINT = os.environ.get("ROCAL_TEST_S3")
pytestmark = pytest.mark.skipif(
    not ENDPOINT, reason="needs the server of tests/support/s3_server.py"
)


@pytest.fixture(scope="module")
def bucket():
    s3_client(ENDPOINT).create_bucket(Bucket=(name := uuid.uuid4().hex))
    return name


def upload(folder, bucket):
    client = s3_client(ENDPOINT)

    def put(path):
        key = str(path.relative_to(folder.parent))
        client.put_object(Bucket=bucket, Key=key, Body=path.read_bytes())

    with ThreadPoolExecutor(4) as threads:
        list(threads.map(put, filter(os.path.isfile, folder.rglob("*"))))
    return f"s3://{bucket}/{folder.name}"


def test_more_files_than_a_page_of_a_listing_holds(tmp_path, bucket):
    names, image = [f"a/{n}.jpg" for n in range(1010)] + ["b/c/ü +%41?.jpg"], encoded(0)
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True, parents=True)
        (tmp_path / name).write_bytes(image + name.encode())
    (tmp_path / "list.txt").write_text("".join(f"{n} 3\n" for n in ["a/none.jpg", *names[::-1]]))
    url, options = upload(tmp_path, bucket), storage_options(ENDPOINT)
    # The states hold a fingerprint of every name, so a part of the files is enough to read.
    part = {"shard_size": 12, "pipe": {"on_error": "skip"}}
    remote = files(file_root=url, storage_options=options, **part, **SHUFFLED)
    assert everything(remote) == everything(files(file_root=tmp_path, **part, **SHUFFLED))
    remote = files(file_list=f"{url}/list.txt", storage_options=options, **part)
    assert everything(remote) == everything(files(file_list=tmp_path / "list.txt", **part))
    assert [bad.path for bad in remote.skipped] == [f"{url}/a/none.jpg"]


def test_shards_by_folder_pattern_and_signed_url(tmp_path, bucket):
    url = upload(write_shards(tmp_path, padding=500_000), bucket)
    expected, options = everything(tars(tmp_path, **SHUFFLED)), storage_options(ENDPOINT)
    for path in (url, f"{url}/*.tar"):
        assert everything(tars(path, storage_options=options, **SHUFFLED)) == expected
    sign = s3_client(ENDPOINT).generate_presigned_url
    signed = [
        sign("get_object", {"Bucket": bucket, "Key": f"{tmp_path.name}/{n}.tar"}) for n in "01"
    ]
    assert everything(tars(signed, **SHUFFLED)) == expected


def test_an_object_that_changes(tmp_path, bucket, cache):
    url = upload(write_shards(tmp_path), bucket)
    pipe = tars(url, {"on_error": "skip"}, storage_options=storage_options(ENDPOINT))
    assert len(pipe) == 5
    shutil.copy(tmp_path / "1.tar", tmp_path / "0.tar")
    upload(tmp_path, bucket)
    shutil.rmtree(cache)
    with pytest.raises(DataError, match=rf"{url}/0\.tar: it has changed"):
        everything(pipe)


def test_two_versions_of_one_key_are_two_objects(tmp_path):
    (client := s3_client(ENDPOINT)).create_bucket(Bucket=(bucket := uuid.uuid4().hex))
    client.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})
    shards = sorted(write_shards(tmp_path).iterdir())
    puts = [client.put_object(Bucket=bucket, Key="a.tar", Body=s.read_bytes()) for s in shards]
    urls = [f"s3://{bucket}/a.tar?versionId={put['VersionId']}" for put in puts]
    remote = tars(urls, storage_options=storage_options(ENDPOINT))
    assert everything(remote)[0] == everything(tars(tmp_path))[0]


def test_wrong_credentials(bucket):
    options = storage_options(ENDPOINT) | {"secret": "made-up-wrong"}
    with pytest.raises(DataError, match=f"s3://{bucket}/0.tar: .*403") as info:
        tars(f"s3://{bucket}/0.tar", storage_options=options).build()
    assert KEY not in str(info.value)
    assert "made-up-wrong" not in str(info.value)
