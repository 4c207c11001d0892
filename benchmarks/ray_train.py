"""Checks that Ray Train's workers get a local run's batches, from a pickle and from a pool.

It needs ray[train], and is too slow for the test suite.
"""

import hashlib
import sys
import tempfile
from pathlib import Path

from rocal import fn, pipeline_def

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import class_folders
from support.local_ray import local_ray


@pipeline_def(batch_size=4, num_threads=1, device="cpu")
def shard(root: Path, rank: int):
    files, labels = fn.readers.file(root, random_shuffle=True, shard_id=rank, num_shards=2)
    images = fn.trivial_augment(fn.random_resized_crop(fn.decoders.image(files), size=64))
    return fn.random_apply(images, lambda x: fn.flip(x, vertical=1), probability=0.5), labels


def digest(pipe) -> str:
    return hashlib.sha256(b"".join(t.numpy().tobytes() for b in pipe for t in b)).hexdigest()


def work(config: dict) -> None:
    from ray import train

    rank = train.get_context().get_world_rank()
    pipe = config["pipelines"][rank]
    if digest(pipe) != config["digests"][rank]:
        raise AssertionError(f"rank {rank} has other batches than a local run")
    print(f"rank {rank}: the batches of its {type(pipe).__name__} equal a local run's")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, local_ray(cpus=3, store_bytes=100 * 2**20):
        from ray import train
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

        from rocal.plugin.ray import RayPipeline

        root = class_folders(Path(folder) / "images", count=26)
        config = {
            "pipelines": [shard(root, 0).build(), RayPipeline(shard(root, 1), actors=1)],
            "digests": [digest(shard(root, rank)) for rank in range(2)],
        }
        DataParallelTrainer(
            work,
            train_loop_config=config,
            scaling_config=train.ScalingConfig(num_workers=2),
            run_config=train.RunConfig(storage_path=f"{folder}/runs"),
        ).fit()


if __name__ == "__main__":
    main()
