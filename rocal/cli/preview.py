"""Draws a contact sheet of augmented samples, with their labels, boxes and masks."""

import argparse
import os
from pathlib import Path

from rocal.cli.output import FILE, Outcome, check_folder_of, counted, writing
from rocal.cli.target import Defaults, Target, add_target_arguments, opened
from rocal.errors import ArgumentError, DataError
from rocal.graph.arguments import integer
from rocal.loaders.formats.coco.table import CocoTable
from rocal.loaders.formats.files.table import FileTable
from rocal.loaders.stores.urls import shown

_DEFAULTS = Defaults(images=32, clips=4, frames=8, fills=False)
_PICTURES = (".png", ".jpg", ".jpeg", ".webp")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_arguments(parser, _DEFAULTS)
    add = parser.add_argument
    add("-o", "--output", default="contact-sheet.png", help="default: %(default)s", **FILE)
    add("--rows", type=int, default=4, metavar="N", help="the most to draw (default: 4)")
    add("--columns", type=int, metavar="N", help="samples in a row (default: up to 8 images)")
    add("--graph", help="also draw the pipeline's graph, as .svg or .dot", **FILE)


def run(options: argparse.Namespace) -> Outcome:
    import cv2

    from rocal.views.sheet import ACROSS, contact_sheet

    path, rows = Path(options.output), integer("--rows", options.rows, 1)
    if path.suffix.lower() not in _PICTURES:
        raise ArgumentError(f"--output must end in {', '.join(_PICTURES)}, unlike {path}")
    check_folder_of(options.output)
    check_folder_of(options.graph)
    columns = None if options.columns is None else integer("--columns", options.columns, 1)
    enough = _DEFAULTS._replace(images=rows * (columns or ACROSS), clips=rows * (columns or 1))
    with opened(options, enough) as target:
        _check_has_images(target)
        _check_outside_data(path, target)
        if options.graph:
            with writing(options.graph):
                target.pipe.draw(options.graph)
        if (batch := next(iter(target.pipe), None)) is None:
            raise DataError("the pipeline has no batches")
        size = {"size": options.size} if options.size else {}
        sheet = contact_sheet(batch, rows=rows, columns=columns, **size)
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
    lines += [f"  {tensor!r}" for tensor in batch._flat or batch]
    lines += [f"Wrote {file}" for file in (options.output, options.graph) if file]
    return Outcome(report, lines)


def _check_has_images(target: Target) -> None:
    if target.data and not target.pipe.engine.program.outputs[0].info.is_images:
        raise ArgumentError(
            f"{shown(target.data.path)} has no images to show, only {target.data.noun}. "
            "`rocal check` and `rocal bench` can still read it"
        )


def _check_outside_data(picture: Path, target: Target) -> None:
    """Refuses a path at which the picture would replace a sample, or become one."""
    resolved, data = Path(os.path.realpath(picture)), target.data
    for folder in filter(None, (data.path, data.masks) if data and data.takes_any_image else ()):
        spellings = resolved, Path(os.path.abspath(picture))
        if any(each.is_relative_to(os.path.realpath(folder)) for each in spellings):
            raise ArgumentError(f"{picture} would be among the data: give another --output")
    if not os.path.exists(picture):
        return
    for table in target.pipe.engine.program.tables.values():
        if isinstance(table, FileTable | CocoTable):
            paths = map(table.path, range(len(table)))
            alike = (each for each in paths if each.endswith((picture.name, resolved.name)))
            if str(resolved) in map(os.path.realpath, alike):
                raise ArgumentError(f"{picture} is one of the samples: give another --output")
