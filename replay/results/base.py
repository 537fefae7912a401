"""What all results share: a typed model that also reads as the document of `--json`."""

import functools
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Annotated, Any, ClassVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from replay.results.machine import Machine, this_machine
from replay.system.outputs import Guard

if TYPE_CHECKING:
    import pandas as pd

FORMAT = 1

# A saved result may have been edited. These bounds let the views trust what was loaded.
Interval = Annotated[list[float], Meta(min_length=2, max_length=2)]
Positive = Annotated[float, Meta(gt=0)]
Count = Annotated[int, Meta(ge=0)]


class Header(Struct, kw_only=True):
    """The keys that every result's document starts with."""

    result: str
    format: int = FORMAT
    machine: Machine
    command: str | UnsetType = UNSET  # As it was typed, less anything secret.


def plain(value: object) -> Any:
    """As the dicts, lists and numbers of JSON. NumPy's numbers become Python's."""
    return msgspec.to_builtins(value, enc_hook=lambda number: number.item())


class Result(Struct, kw_only=True, dict=True):
    """Attributes are typed, and `result["key"]` reads the document that `--json` prints."""

    kind: ClassVar[str]  # The name of the command.
    in_memory: ClassVar[tuple[str, ...]] = ()  # Fields that are not part of the document.

    def __post_init__(self) -> None:
        self.guard = Guard.current()  # Knows the inputs, for when the result is saved.

    @functools.cached_property
    def header(self) -> Header:
        return Header(result=self.kind, machine=this_machine())

    def main_table(self) -> Sequence[object]:
        """The rows of `to_pandas`."""
        raise NotImplementedError

    def _entries(self) -> dict[str, object]:
        entries = msgspec.structs.asdict(self.header)
        for name, key in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True):
            if name not in self.in_memory:
                entries[key] = getattr(self, name)
        return {key: value for key, value in entries.items() if value is not UNSET}

    def __getitem__(self, key: str) -> Any:
        return plain(self._entries()[key])

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def keys(self) -> list[str]:
        return list(self)

    def get(self, key: str, default: object = None) -> Any:
        return plain(self._entries().get(key, default))

    def __repr__(self) -> str:
        return f"<{type(self).__name__} with {', '.join(self)}>"

    def to_json(self) -> dict[str, Any]:
        document: dict[str, Any] = plain(self._entries())
        return document

    def to_pandas(self) -> "pd.DataFrame":
        """The main table."""
        import pandas as pd

        return pd.DataFrame(plain(list(self.main_table())))
