"""Draws a contact sheet of augmented samples, with their labels, boxes and masks."""

import argparse
from pathlib import Path

from rocal.cli.output import Outcome, check_folder_of, counted, writing
from rocal.cli.target import Defaults, add_target_arguments, opened
from rocal.errors import ArgumentError, DataError
from rocal.graph.arguments import integer

_DEFAULTS = Defaults(images=32, clips=4, frames=8, fills=False)
_PICTURES = (".png", ".jpg", ".jpeg", ".webp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser, _DEFAULTS)
    add = parser.add_argument
    add("-o", "--output", default="contact-sheet.png", metavar="FILE", help="default: %(default)s")
    add("--rows", type=int, default=4, metavar="N", help="the most to draw (default: 4)")
    add("--columns", type=int, metavar="N", help="samples in a row (default: up to 8 images)")
    add("--graph", metavar="FILE", help="also draw the pipeline's graph")


def run(options: argparse.Namespace) -> Outcome:
    import cv2

    from rocal.views.sheet import contact_sheet

    path, rows = Path(options.output), integer("--rows", options.rows, 1)
    if path.suffix.lower() not in _PICTURES:
        raise ArgumentError(f"--output must end in {', '.join(_PICTURES)}, unlike {path}")
    check_folder_of(options.output)
    check_folder_of(options.graph)
    with opened(options, _DEFAULTS) as target:
        if options.graph:
            with writing(options.graph):
                target.pipe.draw(options.graph)
        if (batch := next(iter(target.pipe), None)) is None:
            raise DataError("the pipeline has no batches")
        size = {"size": options.size} if options.size else {}
        sheet = contact_sheet(batch, rows=rows, columns=options.columns, **size)
    encoded, picture = cv2.imencode(path.suffix, sheet[..., ::-1])
    if not encoded:
        raise ArgumentError(f"the sheet is too large for {path.suffix}: lower --rows or --columns")
    with writing(options.output):
        path.write_bytes(picture.tobytes())
    report = target.report() | {
        "output": options.output,
        "width": sheet.shape[1],
        "height": sheet.shape[0],
        "indices": batch.indices.tolist(),
        "graph": options.graph,
    }
    lines = [*target.lines(), f"The first batch has {counted(len(batch.indices), 'sample')}:"]
    lines += [f"  {tensor!r}" for tensor in batch]
    lines += [f"Wrote {file}" for file in (options.output, options.graph) if file]
    return Outcome(report, lines)
