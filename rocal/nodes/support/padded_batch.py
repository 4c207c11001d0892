"""Calls a user's function as rocAL does: on a whole batch as one array."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rocal._dtypes import Array


@dataclass(frozen=True)
class OnPaddedBatch:
    """Wraps `func` so that it gets a batch as one array, with smaller samples padded with zeros."""

    func: Callable[..., Any]
    keeps_padding: bool  # Whether the results stay as they are returned.

    def __call__(self, samples: Array | list[Array], **options: Any) -> Any:
        if isinstance(samples, np.ndarray):
            return self.func(samples, **options)
        largest = np.max([each.shape for each in samples], axis=0)
        batch = np.zeros((len(samples), *largest), samples[0].dtype)
        windows: list[Any] = [(row, *map(slice, each.shape)) for row, each in enumerate(samples)]
        for window, sample in zip(windows, samples, strict=True):
            batch[window] = sample
        result = np.asarray(self.func(batch, **options))
        if self.keeps_padding:
            return result
        if result.shape != batch.shape:
            raise ValueError(f"it returned {result.shape} for {batch.shape}. Give output_dims")
        return [result[window] for window in windows]
