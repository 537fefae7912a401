"""Compare pglz kernels with PostgreSQL's object code. Needs only the standard library and the
Cython modules, so that it also runs under an emulator."""

import ctypes
import random
import struct
from pathlib import Path

from replay.cyext import classic_decode, classic_encode, cpu

_libc = ctypes.CDLL(None)
_libc.malloc.restype = ctypes.c_void_p
_pointer, _int = ctypes.c_void_p, ctypes.c_int32
Decoder = ctypes.CFUNCTYPE(_int, _pointer, _int, _pointer, _int, ctypes.c_bool)
Encoder = ctypes.CFUNCTYPE(_int, _pointer, _int, _pointer, ctypes.c_char_p)
STRATEGIES = {
    "default": struct.pack("6i", 32, 2**31 - 1, 25, 1024, 128, 10),
    "always": struct.pack("6i", 0, 2**31 - 1, 0, 2**31 - 1, 128, 6),
}
_CANARY = b"\xc3" * 128


def on_each_path(module, symbol):
    return {path: cpu.load(module, path).ADDRESSES[symbol] for path in cpu.paths()}


def in_plain_libraries(module, symbol):
    """The same code as a server loads it, where no module-level statement has run."""
    names = [f"libpglz_{module}_{path}.so" for path in cpu.paths()]
    libraries = {name: ctypes.CDLL(str(Path(cpu.__file__).with_name(name))) for name in names}
    return {
        name: ctypes.cast(library[symbol], _pointer).value for name, library in libraries.items()
    }


def call(function, data, room, *arguments, canary=_CANARY):
    """Buffers come from malloc, so that a sanitizer sees their ends. Without one, a canary does."""
    source, target = _libc.malloc(len(data) or 1), _libc.malloc(room + len(canary) or 1)
    try:
        ctypes.memmove(source, data, len(data))
        ctypes.memmove(target + room, canary, len(canary))
        written = function(source, len(data), target, *arguments)
        assert ctypes.string_at(target + room, len(canary)) == canary, "wrote past its buffer"
        return ctypes.string_at(target, written) if written >= 0 else None
    finally:
        _libc.free(_pointer(source))
        _libc.free(_pointer(target))


class Oracle:
    def __init__(self, library, char, canary=_CANARY, find=on_each_path):
        postgres = ctypes.CDLL(str(library))
        self._decode = Decoder(("pglz_decompress", postgres))
        self._encode = Encoder(("pglz_compress", postgres))
        self._char, self._canary, self._find = char, canary, find
        self._decoders = classic_decode.ADDRESSES | find("fast_decode", "pglz_fast_decompress")

    def compress(self, data, strategy="always"):
        return call(self._encode, data, len(data) + 4, STRATEGIES[strategy])

    def check_decoders(self, stream, size):
        for complete in (True, False):
            expected = call(self._decode, stream, size, size, complete)
            for name, address in self._decoders.items():
                got = call(Decoder(address), stream, size, size, complete, canary=self._canary)
                assert got == expected, (name, size, complete, stream[:200].hex())

    def _run(self, address, data, strategy):
        room = len(data) + 4
        return call(Encoder(address), data, room, STRATEGIES[strategy], canary=self._canary)

    def check_compressors(self, data):
        for strategy in STRATEGIES:
            for char in ("signed", "unsigned"):
                vanilla = classic_encode.ADDRESSES[f"pglz_vanilla_compress_{char}"]
                expected = self._run(vanilla, data, strategy)
                if char == self._char:
                    assert expected == self.compress(data, strategy), ("vanilla", strategy)
                fast = self._find("fast_encode", f"pglz_fast_compress_{char}")
                for name, address in fast.items():
                    assert self._run(address, data, strategy) == expected, (name, strategy, char)
            for name, address in self._find("turbo_encode", "pglz_turbo_compress").items():
                if stream := self._run(address, data, strategy):
                    assert call(self._decode, stream, len(data), len(data), True) == data, name

    def check_seed(self, seed):
        source = random.Random(seed)
        data = payload(source, int(2 ** source.uniform(0, 16.5)))
        self.check_compressors(data)
        streams = [made_up_stream(source), (self.compress(data) or data, len(data))]
        if seed % 4 == 0:
            page = rows(source)
            streams.append((self.compress(page) or page, len(page)))
        if seed % 2:
            streams.append(stream_of_small_tuples(source))
        for stream, size in streams:
            self.check_decoders(stream, size)
            self.check_decoders(stream, source.randint(0, size + 40))
            self.check_decoders(damaged(source, stream), size)


def payload(source, size):
    """Stretches of noise, runs, small alphabets, rows and repeats."""
    data = bytearray()
    while len(data) < size:
        length, kind = int(2 ** source.uniform(0, 12)), source.randrange(6)
        if kind == 0:
            data += source.randbytes(length // 8)
        elif kind == 1:
            data += (source.randbytes(source.randint(1, 40)) * length)[:length]
        elif kind == 2:
            data += bytes(source.choices(source.randbytes(source.randint(2, 4)), k=length))
        elif kind == 3:
            row = source.randbytes(source.choice([6, 14, 22, 126]))
            data += b"".join(struct.pack("<H", n) + row for n in range(length // 8))
        elif kind == 4:
            data += b"".join(struct.pack("<d", source.randrange(999)) for _ in range(length // 8))
        else:
            for _ in range(length // 16):
                start = max(len(data) - source.randint(1, 4200), 0)
                data += data[start : start + source.randint(3, 40)] + source.randbytes(1)
    return bytes(data[:size])


def rows(source):
    """Rows of one width, in which some bytes change every time and any other does now and then."""
    row = bytearray(source.randbytes(source.choice([16, 24, 33, 64, 106, 128, 250, 600])))
    changing = source.sample(range(len(row)), source.choice([0, 1, 1, 2, 4]))
    data = bytearray()
    for _ in range(source.randint(1, 200)):
        for at in changing:
            row[at] = (row[at] + 1) % 256
        if source.random() < 0.03:
            row[source.randrange(len(row))] = source.randrange(256)
        data += row
    return bytes(data)


def encoded(items):
    """The stream and its raw size. An item is a literal byte, or a length and a distance."""
    stream, size = bytearray(), 0
    for number, item in enumerate(items):
        if number % 8 == 0:
            control_at = len(stream)
            stream.append(0)
        if isinstance(item, int):
            stream.append(item)
            size += 1
            continue
        length, distance = item[0], min(item[1], size)
        stream[control_at] |= 1 << number % 8
        stream += bytes([distance >> 8 << 4 | min(length, 18) - 3, distance & 255])
        stream += bytes([length - 18]) if length >= 18 else b""
        size += length
    return bytes(stream), size


def made_up_stream(source):
    """Valid, but with what no compressor writes: three-byte matches, any overlap, offset 4095."""
    items = [*source.randbytes(1)]
    matches, reach = source.random(), source.choice([2, 17, 40, 64, 192, 300, 4095])
    longest, distance = source.choice([5, 17, 19, 40, 273]), 0
    for _ in range(int(2 ** source.uniform(3, 13.5))):
        if source.random() > matches:
            items += source.randbytes(1)
            continue
        if not distance or source.random() < 0.7:
            distance = source.choice([reach, source.randint(1, reach)])
        items.append((source.randint(3, longest), distance))
    return encoded(items)


def stream_of_small_tuples(source):
    """Stretches in which one or two short matches come over and over, with new literals."""
    items = [*source.randbytes(source.choice([1, 40, 300]))]
    for _ in range(source.randint(1, 30)):
        shapes = [(source.randint(0, 5), source.randint(3, 12)) for _ in range(2)]
        shapes = shapes[: source.choice([1, 2, 2])]
        spans = [sum(shape) for shape in shapes]
        distances = [
            source.choice([sum(spans), sum(spans), *spans, source.randint(1, 40), 900])
            for _ in shapes
        ]
        for _ in range(source.randint(1, 80)):
            for (run, length), distance in zip(shapes, distances, strict=True):
                items += [*source.randbytes(run), (length, distance)]
    return encoded(items)


def damaged(source, data):
    data = bytearray(data)
    for _ in range(source.choice([1, 1, 2, 8])):
        at, kind = source.randint(0, len(data)), source.randrange(6)
        if kind == 0:
            del data[max(len(data) - source.randint(1, 4), 0) :]
        elif kind == 1:
            data += source.randbytes(source.randint(1, 3))
        else:
            data[at : at + 2] = source.choice([b"\0\0", b"\xff\xff", source.randbytes(2)])
    return bytes(data)
