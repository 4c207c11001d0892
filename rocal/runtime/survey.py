"""Works out an edge's value for many samples before training, as `where=` and the samplers need.

Bad samples are passed over here. They are reported when their batch comes.
"""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from rocal._dtypes import Array
from rocal.backends.cpu import CpuBackend
from rocal.compiler.program import Program
from rocal.errors import ArgumentError, GraphError
from rocal.graph.graph import Graph
from rocal.graph.headers import upright_sizes
from rocal.graph.info import Kind
from rocal.graph.node import Edge, Node
from rocal.graph.ragged import Ragged
from rocal.graph.walk import ancestry
from rocal.runtime.bars import progress_bar
from rocal.runtime.evaluate import sweep

SAMPLES_AT_ONCE = 256


def survey(
    node: Node, samples: Array | range, batch_size: int = SAMPLES_AT_ONCE, threads: int = 0
) -> Iterator[tuple[Array, Any]]:
    """Batch by batch, in order: the samples that are not bad, and the node's value for them."""
    program = Program(ancestry(node), [], optimize=False)
    backend = CpuBackend(threads)
    with contextlib.closing(backend), progress_bar("Reading", len(samples), "sample") as bar:
        for result in sweep(program, backend, samples, batch_size):
            bar.update(len(result.rows.samples) + len(result.bad))
            if len(result.rows.samples):
                yield result.rows.samples, result.rows.values[node]


def edge_reader(declare: Callable[[], Edge], reader: Node) -> Any:
    """For `Table.fields`: reads the edge that `declare` makes, or its fields if it has subscripts.

    The pipeline's own graph may be built already, so the nodes go in another.
    """
    graph = Graph(reader.read_timeout)
    with graph.aside():
        edge = declare()
    if hasattr(edge, "__getitem__"):
        return _Subscripts(edge, graph)
    return partial(field_values, edge)


class _Subscripts(dict[Any, Any]):
    """The fields within a field, which are known only when they are asked for."""

    def __init__(self, edge: Any, graph: Graph) -> None:
        self._edge, self._graph = edge, graph

    def __missing__(self, key: Any) -> Callable[[range], Array]:
        with self._graph.aside():
            return partial(field_values, self._edge[key]._used_by(None, {}))


def field_values(edge: Edge, samples: range) -> Array:
    """An item for each sample. Bad samples are masked."""
    if not edge.info.is_numbers_or_text:
        raise GraphError(
            f"{edge.node} is a field of {edge.info.kind}s, and `where` and the samplers see only "
            "numbers and text"
        )
    found, parts = [np.zeros(0, np.int64)], []
    for own, value in survey(edge.node, samples):
        found.append(own - samples.start)
        parts.append(as_items(value.arrays()) if isinstance(value, Ragged) else value)
    good = np.concatenate(parts) if parts else np.zeros(0)
    values = np.ma.MaskedArray(np.zeros((len(samples), *good.shape[1:]), good.dtype), mask=True)
    if values.dtype == object and len(good):
        values.data.fill(good[0][:0])
    values[np.concatenate(found)] = good
    return values


def as_items(arrays: list[Array]) -> Array:
    """An array of arrays, even if they have one shape."""
    return np.fromiter(arrays, object, len(arrays))


def header_sizes(program: Program, samples: Array) -> Array:
    """[samples, 2]: the height and width of the images that a program decodes first, or zeros."""
    files = next(iter(program.image_sources()), None)
    if files is None or files.info.kind != Kind.FILE or files.info.sequence_length:
        raise ArgumentError("its samples are no image files, so give its sampler their `shapes`")
    sizes = np.zeros((len(program.table), 2), np.int64)
    for own, read in survey(files, samples):
        headers = read.samples["header"]
        turns = 1 if files in program.unturned else headers["orientation"]
        upright = upright_sizes(headers["height"], headers["width"], turns)
        sizes[own] = (upright * (headers["format"] != 0)).T
    return sizes[samples]
