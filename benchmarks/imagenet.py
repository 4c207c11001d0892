"""The training recipe from files to a batch, beside DALI and DataLoader with as many threads."""

import importlib.util
import tempfile
from functools import partial

import recipe


def main() -> None:
    args = recipe.arguments(__doc__).parse_args()

    entries, gpu = recipe.repeated_entries(args.data, 50_000), args.device == "gpu"
    sizes = (args.batch_size, args.threads)
    timed = partial(recipe.rate, batch_size=args.batch_size, seconds=args.seconds)
    with tempfile.TemporaryDirectory() as folder:
        pipe = recipe.training_pipeline(
            recipe.write_list(entries, folder),
            decoder_device="cpu",
            device=args.device,
            batch_size=args.batch_size,
            num_threads=args.threads,
        )
        print(pipe.explain().splitlines()[0])
    runs = {"rocal, decoding on the host": partial(timed, recipe.rocal_batches(pipe))}
    if not gpu and importlib.util.find_spec("nvidia") and importlib.util.find_spec("nvidia.dali"):
        runs["DALI"] = partial(timed, recipe.dali_batches(entries, *sizes))
    peers = {"DataLoader": {}}
    if gpu:
        peers["DataLoader, normalising on the GPU"] = {"normalize_on_gpu": True}
    else:
        peers["DataLoader with Pillow"] = {"pillow": True}
    for name, variant in peers.items():
        batches = recipe.dataloader_batches(entries, *sizes, gpu, **variant)
        runs[name] = partial(timed, batches, group=args.threads)
    recipe.compare(runs, args.rounds)


if __name__ == "__main__":
    main()
