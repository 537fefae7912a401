"""A trace: units, and a summary of the input that they came from."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from replay.cyext.pages import restore_pages
from replay.kernels import codecs
from replay.model.summary import Summary
from replay.model.units import PAGE_SIZE, Kind, Units
from replay.system.files import StrPath
from replay.system.outputs import Guard

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, repr=False)
class Trace:
    units: Units
    summary: Summary
    guard: Guard = field(default_factory=Guard, compare=False)  # Knows the files that were read.

    def __len__(self) -> int:
        return len(self.units)

    def __repr__(self) -> str:
        return f"<Trace of {len(self)} units>"

    def _one(self, index: int) -> Units:
        index = range(len(self))[index]
        return self.units.select(slice(index, index + 1))

    def stored(self, index: int) -> bytes:
        """The stream of unit `index` as it is stored, without any header."""
        return self._one(index).streams[0]

    def raw(self, index: int) -> bytes:
        """Unit `index` decompressed; a page image comes without its hole."""
        return codecs.decompress(self._one(index))[0]

    def page(self, index: int) -> bytes:
        """The whole page of a page image, with zeros in its hole."""
        unit = self._one(index)
        if unit.rows["kind"][0] != Kind.page_image:
            raise ValueError(f"unit {index} is not a page image")
        page = np.empty(PAGE_SIZE, np.uint8)
        restore_pages(codecs.decompress(unit).data, unit.rows, page)
        return page.tobytes()

    def to_arrow(self) -> Any:
        """A `pyarrow.Table` with the columns of a trace file."""
        import pyarrow as pa

        from replay.trace import trace_file

        return pa.Table.from_batches([trace_file.to_batch(self.units)])

    def to_pandas(self) -> "pd.DataFrame":
        """A row a unit, without its bytes."""
        import pandas as pd
        import pyarrow as pa

        from replay.trace import trace_file

        # Nullable, since a float cannot hold every LSN.
        exact = {pa.uint64(): pd.UInt64Dtype()}
        table = pa.Table.from_batches([trace_file.to_batch(self.units, with_streams=False)])
        frame: pd.DataFrame = table.to_pandas(types_mapper=exact.get)
        return frame

    def save(self, path: StrPath) -> None:
        from replay.trace import trace_file

        with self.guard:
            trace_file.write(path, [self.units], self.summary)
