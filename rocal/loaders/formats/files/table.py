"""A data set with one file for each sample."""

from functools import cached_property

import numpy as np

from rocal._dtypes import Array
from rocal.graph.actions import FileField, Read
from rocal.graph.info import TensorInfo
from rocal.graph.table import Table, digest_of
from rocal.loaders.formats.files.listing import Listing
from rocal.loaders.stores.disk import DISK
from rocal.loaders.stores.field import StoredFiles
from rocal.loaders.stores.file_set import Locations
from rocal.loaders.stores.names import Names
from rocal.loaders.stores.store import Store


class FileTable(Table):
    """The files of a listing, with their names and labels."""

    labels: Array

    def __init__(self, listing: Listing, store: Store = DISK, url: str = "") -> None:
        """`url` is the root as the user gave it, if the listing's is only fit to be shown."""
        self.root, self.labels = listing.root, np.asarray(listing.labels, np.int64)
        self.names = listing.names if isinstance(listing.names, Names) else Names.of(listing.names)
        self.class_names, self.label_doubt = listing.class_names, listing.label_doubt
        self.files = store.open_named(url or self.root, self.names)
        self._order: Array | None = None

    def __len__(self) -> int:
        return len(self.labels)

    def name(self, index: int) -> str:
        return self.names[self.file_numbers(np.array([index]))[0]]

    def contents(self) -> FileField | Read:
        info = TensorInfo.files(frames=self.sequence_length)
        return StoredFiles(info, self.files, lambda samples: Locations(self.file_numbers(samples)))

    def file_numbers(self, samples: Array) -> Array:
        """The samples' places in the listing. A sequence has one for each frame."""
        return samples if self._order is None else self._order[samples]

    def reorder(self, order: Array) -> bool:
        self._order, self.labels = self.file_numbers(order), self.labels[order]
        return True

    @cached_property
    def fingerprint(self) -> str:
        names = self.names if self._order is None else self.names.select(self._order)
        return digest_of(names.packed, self.labels.astype("<i8", copy=False))
