"""How much of a one-hour MP4 file at a URL is fetched for a clip.

    python benchmarks/video_remote.py DATA

The file is one of video.py's, 360 times over. It is served on loopback, and rocal's cache starts
empty.
"""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from video_files import FRAMES, SIZES, STRIDE, make_videos

from rocal import fn, pipeline_def

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.video_files import repeated
from support.web_server import WebServer


@pipeline_def(batch_size=1, device="cpu")
def clip(url: str):
    files = fn.readers.table({"video": [url]})["video"]
    video = fn.decoders.video(files, FRAMES, sampling="random", stride=STRIDE)
    # After the user's own code nothing is made ahead of its epoch, so just one clip is fetched.
    return fn.python_function(video, function=lambda frames: frames)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="class folders of photos to make videos from")
    parser.add_argument("--videos", type=Path, default=Path("build/videos"), help="to keep them")
    args = parser.parse_args()
    for name in SIZES:
        with tempfile.TemporaryDirectory() as folder, closing(WebServer(Path(folder))) as server:
            os.environ["ROCAL_CACHE_DIR"] = f"{folder}/cache"
            short = make_videos(args.data, args.videos, name)[0]
            size = repeated(short, Path(folder, "hour.mp4"), 360).stat().st_size
            for which in ("The first clip", "A later run's"):
                server.requests.clear()
                with closing(clip(f"{server.url}/hour.mp4")) as pipe:
                    next(iter(pipe))
                fetched = sum(nbytes for *_, nbytes in server.requests)
                print(
                    f"{which} at {name}: {fetched / 1e6:.2f} of {size / 1e6:.0f} MB, "
                    f"{fetched / size:.2%}, in {len(server.requests)} requests"
                )


if __name__ == "__main__":
    main()
