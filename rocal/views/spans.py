"""Spans of time: their sums, and their file in Chrome's Trace Event Format."""

import json
import os
from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

import numpy as np

from rocal._dtypes import Array

START = '{"traceEvents": ['  # Of a file.
MAX_SPANS = 500_000  # 20 MB in memory, and 60 MB of JSON.
NO_STEP = -1
PLACES = PYTHON, THREADS, GPU = "python", "threads", "gpu"
_LANE_NAMES = {PYTHON: "Python", THREADS: "Native thread {}", GPU: "GPU stream {}"}


class Activity(NamedTuple):
    """What a span of time was spent on, and where: in Python, on threads or on a GPU."""

    place: str
    name: str


class Spans:
    """Sums the time of each activity, and with `keep` also stores the spans for a file.

    Times are in nanoseconds. A lane is a thread or a GPU stream.
    """

    def __init__(self, *, keep: bool) -> None:
        self.left_out = 0
        self._room = MAX_SPANS if keep else 0
        self._numbers: dict[Activity, int] = {}
        self._sums: defaultdict[Activity, int] = defaultdict(int)
        self._table = array("q")  # Rows of activity, lane, step, start and end.

    def add(self, activity: Activity, lane: int, step: int, start: int, end: int) -> None:
        self._sums[activity] += end - start
        if self._admit(1):
            self._table.extend((self._number(activity), lane, step, start, end))

    def add_many(
        self, activities: Sequence[Activity], which: Array, lanes: Array, step: int, times: Array
    ) -> None:
        """Span i is of `activities[which[i]]`, from `times[0, i]` to `times[1, i]`."""
        sums = np.bincount(which, times[1] - times[0]).tolist()
        for activity, nanoseconds in zip(activities, sums, strict=False):
            self._sums[activity] += int(nanoseconds)
        if count := self._admit(len(which)):
            numbers = np.array([self._number(activity) for activity in activities])[which]
            columns = numbers, lanes, np.full(len(which), step), *times
            self._table.frombytes(np.stack(columns, axis=1, dtype=np.int64)[:count].tobytes())

    def sums(self) -> dict[Activity, float]:
        """In seconds, place by place."""
        ordered = sorted(self._sums.items(), key=lambda item: PLACES.index(item[0].place))
        return {activity: nanoseconds / 1e9 for activity, nanoseconds in ordered}

    def write(self, file: TextIO) -> None:
        file.write(START)
        for number, event in enumerate(self._events()):
            file.write((",\n" if number else "\n") + event)
        file.write(f'\n], "otherData": {json.dumps({"spans_left_out": self.left_out})}}}\n')

    def _number(self, activity: Activity) -> int:
        return self._numbers.setdefault(activity, len(self._numbers))

    def _admit(self, count: int) -> int:
        """How many of `count` new spans there is still room to store."""
        admitted = min(count, self._room)
        self._room -= admitted
        self.left_out += count - admitted
        return admitted

    def _events(self) -> Iterator[str]:
        """Each event of the file as JSON: the names of the lanes, and then the spans."""
        process = os.getpid()

        def metadata(kind: str, thread: int, name: str) -> str:
            event = {"ph": "M", "name": kind, "pid": process, "tid": thread, "args": {"name": name}}
            return json.dumps(event)

        table = np.frombuffer(self._table, np.int64).reshape(-1, 5)
        table = table[np.lexsort((-table[:, 4], table[:, 3]))]  # A span before those inside it.
        places = np.array([PLACES.index(each.place) for each in self._numbers], np.int64)
        lanes, threads = np.unique(
            np.stack([places[table[:, 0]], table[:, 1]], axis=1), axis=0, return_inverse=True
        )
        yield metadata("process_name", 0, "rocal")
        for thread, place in enumerate(kinds := lanes[:, 0].tolist()):
            name = _LANE_NAMES[PLACES[place]].format(thread - kinds.index(place))
            yield metadata("thread_name", thread + 1, name)
        heads = [
            json.dumps({"ph": "X", "name": _well_formed(name), "cat": place, "pid": process})[:-1]
            for place, name in self._numbers
        ]
        for row, thread in zip(table, (threads.reshape(-1) + 1).tolist(), strict=True):
            number, _, step, start, end = row.tolist()
            args = "" if step == NO_STEP else f', "args": {{"batch": {step}}}'
            times = f'"ts": {start / 1e3:.3f}, "dur": {(end - start) / 1e3:.3f}'
            yield f'{heads[number]}, "tid": {thread}, {times}{args}}}'


def _well_formed(name: str) -> str:
    """Perfetto refuses a whole file for one lone surrogate, which an odd file name can bring."""
    return name.encode(errors="backslashreplace").decode()
