"""Runs the ImageNet training recipe, prints its plan and its rate, and saves a contact sheet."""

import argparse
import tempfile
import time
from pathlib import Path

import cv2

from rocal import Edge, Pipeline, RocalError, fn, pipeline_def
from rocal.views.sheet import contact_sheet

# ImageNet's channel statistics, on the scale of 0 to 255.
MEAN = (123.675, 116.28, 103.53)
STD = (58.395, 57.12, 57.375)

# Photos that ship inside scikit-image, by their names in skimage.data.
PHOTO_CREDITS = {
    "astronaut": "NASA, public domain",
    "camera": "Lav Varshney, CC0",
    "chelsea": "Stefan van der Walt, CC0",
    "coffee": "Rachel Michetti, CC0",
    "hubble_deep_field": "NASA, public domain",
    "rocket": "SpaceX, public domain",
}
COPIES = 64  # Of each photo. Every copy gets its own crop and mirror.


@pipeline_def(batch_size=64, seed=1)
def imagenet_recipe(root: Path) -> tuple[Edge, Edge]:
    jpegs, labels = fn.readers.file(file_root=root, random_shuffle=True)
    images = fn.decoders.image(jpegs)
    images = fn.random_resized_crop(images, size=224)
    images = fn.crop_mirror_normalize(
        images,
        mirror=fn.random.coin_flip(),
        mean=MEAN,
        std=STD,
        output_layout="NCHW",
        output_dtype="float16",
    )
    return images, labels


def write_photos(root: Path) -> Path:
    """Makes a data set of JPEG files, with a class folder for each photo."""
    import skimage.data

    print("Photos from scikit-image:")
    for name, credit in PHOTO_CREDITS.items():
        print(f"  {name}: {credit}")
        photo = getattr(skimage.data, name)()
        bgr = photo[..., ::-1] if photo.ndim == 3 else photo
        _, jpeg = cv2.imencode(".jpg", bgr, [cv2.IMWRITE_JPEG_QUALITY, 90])
        (root / name).mkdir()
        for copy in range(COPIES):
            (root / name / f"{copy}.jpg").write_bytes(jpeg.tobytes())
    print()
    return root


def images_per_second(pipe: Pipeline, seconds: float) -> float:
    count, started = 0, time.perf_counter()
    while True:
        for images, _ in pipe:
            count += len(images)
            if (elapsed := time.perf_counter() - started) >= seconds:
                return count / elapsed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of images, or of class folders")
    parser.add_argument("--device", choices=["auto", "cpu", "gpu"], default="auto")
    parser.add_argument("--seconds", type=float, default=3.0, help="how long to measure")
    parser.add_argument("--output", type=Path, default=Path("contact-sheet.png"))
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as scratch:
        pipe = imagenet_recipe(args.data or write_photos(Path(scratch)), device=args.device)
        print(pipe.explain())
        first = next(iter(pipe))  # Not timed: on a GPU it waits for the kernels to compile.
        print(f"\nA batch: {first[0]}, {first[1]}")
        print(f"Rate: {images_per_second(pipe, args.seconds):,.0f} images/s")
        pipe.close()
    args.output.write_bytes(cv2.imencode(".png", contact_sheet(first)[..., ::-1])[1].tobytes())
    print(f"Wrote {args.output}")


if __name__ == "__main__":
    try:
        main()
    except RocalError as error:
        raise SystemExit(f"{type(error).__name__}: {error}") from None
