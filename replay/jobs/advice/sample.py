"""A sample of an input's page images and values, in bounded memory."""

import functools
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from replay.errors import InputError
from replay.jobs.advice import costs
from replay.jobs.advice.methods import CODECS
from replay.jobs.advice.toast import values as value_sizes
from replay.jobs.advice.toast.values import Values
from replay.kernels import codecs
from replay.model.blobs import Array, Blobs
from replay.model.sampling import Sampler
from replay.model.units import Kind, Method, Origin, Units
from replay.system.parallel import ordered_map

_HUGE_VALUE = 32 << 20
_PIECE = 16 << 20  # The codecs look back 64 KiB at most, so pieces add up to almost the whole.


def _compressed_size(codec: str, raw: Array) -> int:
    """0 if the codec refuses. The part of the room that stays unwritten takes no memory."""
    kernel = codecs.kernel_for(codec, "compress")
    whole = Blobs(raw, np.array([0]), np.array([len(raw)]))
    room = Blobs.room_for(kernel.capacities(whole.sizes))
    return max(int(whole.apply(kernel.load(), room)[0]), 0)


def _stream_size(codec: str, raw: Array) -> int:
    pieces = np.array_split(raw, len(raw) // _PIECE + 1)
    sizes = list(ordered_map(functools.partial(_compressed_size, codec), pieces, None))
    is_unclear = any(sizes) and not all(sizes)  # pglz refuses some pieces, but judges the whole.
    return _compressed_size(codec, raw) if is_unclear else sum(sizes)


def _measure_huge(value: Units) -> tuple[Values, Units]:
    """Its sizes, and an excerpt to time, without a copy that is not needed."""
    method = Method(value.rows["method"][0])
    raw = value.streams if method == Method.none else codecs.decompress(value)
    whole = raw.data[raw.offsets[0] :][: raw.sizes[0]]
    streams = {
        codec: value.streams.sizes
        if codec == method.name
        else np.array([_stream_size(codec, whole)])
        for codec in CODECS
    }
    return Values.of(value, streams), costs.excerpts_of_raw(value, raw)


@dataclass(frozen=True)
class Sample:
    images: Units
    values: Mapping[Origin, Values]
    timed: Units  # The values to time codecs on.

    def __len__(self) -> int:
        return len(self.images) + len(self.timed)


class Collector:
    """Huge values are measured as they pass, and all other units are sampled."""

    def __init__(self, budget: int, seed: int) -> None:
        self.budget, self.seed = budget, seed
        self._sampler = Sampler(budget, seed, by_column=True)
        self._huge: defaultdict[Origin, list[Values]] = defaultdict(list)
        self._excerpts: list[Units] = []

    def add(self, units: Units) -> None:
        if (units.rows["kind"] == Kind.slice).any():
            raise InputError("no setting applies to raw slices; use `replay bench` for them")
        is_huge = units.raw_sizes >= _HUGE_VALUE
        for index in np.flatnonzero(is_huge):
            values, excerpt = _measure_huge(units.select(slice(index, index + 1)))
            self._huge[units.origins[units.rows["origin"][index]]].append(values)
            self._excerpts.append(excerpt)
        self._sampler.add(units.select(~is_huge))

    def finish(self) -> Sample:
        units = self._sampler.finish()
        del self._sampler  # It holds a second copy of the sample.
        is_image = units.rows["kind"] == Kind.page_image
        datums = units.select(~is_image)
        values = value_sizes.by_column(datums) if len(datums) else {}
        for origin, huge in self._huge.items():
            values[origin] = Values.join([*huge, values[origin]] if origin in values else huge)
        timed = Units.join([datums, *self._excerpts]) if self._excerpts else datums
        return Sample(units.select(is_image), values, timed)
