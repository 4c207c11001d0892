"""A pipeline as a training loop uses it. compat/pipeline.py adds rocAL's calls on top."""

import contextlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from rocal.compiler.explain import explain
from rocal.compiler.roles import ClassNames, Label
from rocal.core import state as stored
from rocal.core.engine import Cursor, Engine
from rocal.core.settings import Settings
from rocal.errors import printable
from rocal.graph.arguments import integer
from rocal.graph.node import Edge
from rocal.runtime.batches import MadeBatch
from rocal.tensor import Batch, Tensor, nested

if TYPE_CHECKING:
    from rocal.views.drawing import GraphDrawing
    from rocal.views.trace import Trace


class Skipped(NamedTuple):
    """A sample that on_error="skip" replaced."""

    path: str
    reason: str
    index: int  # type: ignore[assignment]  # Its position in the data set.


class CorePipeline:
    """The methods that users call. All of its state is in `engine`."""

    def __init__(self, settings: Settings) -> None:
        self.engine = Engine(settings)

    def __enter__(self) -> Self:
        self.engine.graph.enter()
        return self

    def __exit__(self, *error: object) -> None:
        self.engine.graph.leave()

    def set_outputs(self, *outputs: Edge | Mapping[Any, Any] | Sequence[Any]) -> None:
        """Batches are tuples of these, or dicts if there is just one dict. They may be nested."""
        self.engine.graph.set_outputs(outputs)

    def build(self) -> Self:
        """Verifies the graph, opens the device and starts prefetching. First use does this too."""
        self.engine.start()
        return self

    def __len__(self) -> int:
        """The number of batches in an epoch. TypeError for an iterable of unknown length."""
        self.engine.follow_length()
        return self.engine.sampler.steps

    def __bool__(self) -> bool:
        return True

    def __iter__(self) -> Iterator[Batch]:
        """One epoch: the next one, if a batch was taken since the position was last set."""
        return Loop(self.engine, self.engine.begin_loop())

    def set_epoch(self, epoch: int) -> None:
        """Makes the next loop this epoch. A position just loaded within it is kept."""
        epoch, cursor = integer("epoch", epoch, 0, 2**32 - 1), self.engine.cursor
        self.engine.seek(epoch, cursor.step if epoch == cursor.epoch and not cursor.taken else 0)

    def set_seed(self, seed: int = 0) -> None:
        """Replaces the pipeline's seed, from the next batch on."""
        self.engine.set_seed(integer("seed", seed))

    def state_dict(self) -> dict[str, Any]:
        """A small, JSON-able record of the position, and of the values of any parameters.

        Prefetched batches do not count as taken.
        """
        return stored.state_of(self.engine)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Makes the next loop yield what was left of the saved epoch. A mismatch raises."""
        stored.load(state, self.engine)

    @property
    def skipped(self) -> list[Skipped]:
        """The samples that on_error="skip" has replaced, once each: `path`, `reason`, `index`."""
        bad = self.engine.bad_samples.values()
        return [
            Skipped(each.path, printable(f"{each.node}: {each.cause}"), each.sample) for each in bad
        ]

    @property
    def class_names(self) -> ClassNames:
        """The names of the classes, so that `class_names[label]` is a label's name.

        They are those of the first output that is labels, or else the reader's. They are a list, or
        a dict for detection, where labels need not start at 0.
        """
        program = self.engine.program
        named = (role.class_names for role in program.roles if isinstance(role, Label))
        return next(filter(None, named), program.table.class_names)

    def explain(self) -> str:
        """The plan after fusion, for people to read. Its wording may change in any release."""
        engine, batches = self.engine, "batches"
        with contextlib.suppress(TypeError):
            batches = f"{len(self)} batches"
        head = f"{engine.backend.describe()}; {batches} of {engine.settings.batch_size}"
        return "\n".join([head, *explain(engine.program)])

    def draw(self, path: str | os.PathLike[str] | None = None) -> "GraphDrawing":
        """A picture of the graph before and after fusion, which a notebook shows. It is also saved
        to `path`, as .svg or .dot. Its looks may change in any release."""
        from rocal.views.diagram import diagrams
        from rocal.views.drawing import GraphDrawing

        drawing = GraphDrawing(diagrams(self.engine.graph.nodes, self.engine.program))
        if path is not None:
            drawing.save(path)
        return drawing

    def trace(self, path: str | os.PathLike[str] | None = None) -> "Trace":
        """Records what each stage does within a `with` block. The result's `seconds()` has the
        sums, and `path` gets a file that Perfetto opens. See docs/inspecting.md."""
        from rocal.views.trace import Trace

        return Trace(self.engine.program, self.engine.backend, path)

    def stats(self) -> dict[str, float]:
        """Counts, seconds and bytes so far. The keys may change in any release."""
        running = self.engine.prefetcher
        measured = running.backend.stats() if running else {}
        return {"batches": 0, "samples": 0, **measured, "skipped": len(self.engine.bad_samples)}

    def close(self) -> None:
        """Stops the threads and frees the memory. Batches that were handed out stay valid."""
        self.engine.close()


class Loop(Iterator[Any]):
    """One `for` loop over a pipeline. Threads may share it."""

    def __init__(self, engine: Engine, cursor: Cursor) -> None:
        self.convert: Callable[[Batch], Any] | None = None  # A framework's loader sets this.
        # A loop that has ended drops this, so that the pipeline can be collected.
        self._engine: Engine | None = engine
        self._cursor = cursor

    def __next__(self) -> Any:
        if (engine := self._engine) is None:
            raise StopIteration
        batch = engine.take(self._cursor, engine.fills, self._deliver, with_rows=False)
        if batch is None:
            engine.end_loop(self._cursor)
            self._engine = None
            raise StopIteration
        return batch

    def _deliver(self, made: MadeBatch) -> Any:
        engine = self._engine
        assert engine
        assert engine.prefetcher
        backend = engine.prefetcher.backend
        outputs = zip(made.outputs, engine.program.roles, strict=True)
        tensors = [Tensor(output, backend, role) for output, role in outputs]
        batch = Batch(tensors, made.valid, made.samples, self._cursor.epoch)
        return self.convert(batch) if self.convert else nested(batch, engine.graph.outline)
