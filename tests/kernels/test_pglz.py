import argparse
import array
import functools
import os
import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import replay
from replay import pglz
from replay.cyext import loop
from replay.cyext.cpu import CHAR_IS_SIGNED, paths
from replay.kernels.compiled import postgres_library
from replay.system import cpu
from tests.pglz_oracle import Oracle, in_plain_libraries, payload
from tests.support import SEGMENT

CHAR = "signed" if CHAR_IS_SIGNED else "unsigned"
TEXT = b"a row of a table, and then another row of a table; " * 100


@pytest.fixture(scope="module")
def oracle(postgres):
    return Oracle(postgres_library(postgres), CHAR)


@settings(max_examples=400)
@given(st.integers(0, 2**32))
def test_kernels_agree_with_postgres_on_every_path(oracle, seed):
    oracle.check_seed(seed)


def test_the_libraries_for_servers_agree_with_postgres(postgres):
    oracle = Oracle(postgres_library(postgres), CHAR, find=in_plain_libraries)
    for seed in range(60):
        oracle.check_seed(seed)


def test_kernels_agree_with_postgres_on_real_text(oracle):
    text = Path(argparse.__file__).read_bytes()
    for data in (text, *(text[at : at + 8192] for at in range(0, len(text), 8192))):
        oracle.check_compressors(data)
        oracle.check_decoders(oracle.compress(data) or b"", len(data))


@settings(max_examples=500)
@given(st.binary(max_size=80), st.integers(0, 700))
def test_decoders_give_the_verdict_of_postgres_on_any_bytes(oracle, stream, size):
    oracle.check_decoders(stream, size)


@pytest.mark.parametrize(
    "size",
    [*range(40), 127, 128, 1023, 1024, 36864, 65536, pytest.param(3 << 20, marks=pytest.mark.slow)],
)
def test_compressors_agree_at_each_size_that_changes_a_rule(oracle, size):
    for data in (payload(random.Random(size), size), b"ab" * (size // 2), bytes(size)):
        oracle.check_compressors(data)


def test_compress_reproduces_what_a_server_stored():
    trace = replay.read(SEGMENT)
    methods = trace.to_pandas().method
    assert {"pglz", "none"} <= set(methods)
    for index, method in methods.items():
        expected = trace.stored(index) if method == "pglz" else None
        assert pglz.compress(trace.raw(index), signed_char=True) == expected


def test_char_signedness_changes_the_bytes():
    inputs = [payload(random.Random(seed), 60_000) for seed in range(20)]
    assert any(
        pglz.compress(data, signed_char=True) != pglz.compress(data, signed_char=False)
        for data in inputs
    )


@pytest.mark.parametrize(
    "wrap",
    [
        bytearray,
        memoryview,
        lambda data: array.array("B", data),
        lambda data: np.repeat(np.frombuffer(data, np.uint8), 2)[::2],
    ],
)
def test_any_buffer_goes_in(wrap):
    stream = pglz.compress(wrap(TEXT))
    assert stream == pglz.compress(TEXT)
    assert pglz.decompress(wrap(stream), len(TEXT)) == TEXT


def test_refusals_and_errors():
    stream = pglz.compress(TEXT)
    assert pglz.compress(b"a" * 31) is None
    assert pglz.compress(b"a" * 31, strategy="always") == b"\x02a\x0f\x01\x0c"
    assert pglz.decompress(b"", 0) == b""
    for size in (len(TEXT) + 1, 10, 2**31 - 1):
        with pytest.raises(pglz.CorruptStreamError):
            pglz.decompress(stream, size)
    with pytest.raises(ValueError, match="raw size"):
        pglz.decompress(stream, -1)
    with pytest.raises(TypeError):
        pglz.compress("text")


def test_a_prefix_may_be_shorter_than_asked():
    stream = pglz.compress(TEXT)
    assert pglz.decompress_prefix(stream, 70) == TEXT[:70]
    assert pglz.decompress_prefix(stream, 2**30) == TEXT


def test_threads_do_not_disturb_each_other():
    inputs = [payload(random.Random(seed), 50_000) for seed in range(16)] * 8
    always = functools.partial(pglz.compress, strategy="always")
    with ThreadPoolExecutor(8) as pool:
        streams = list(pool.map(always, inputs))
        assert streams == list(map(always, inputs))
        assert list(pool.map(pglz.decompress, streams, map(len, inputs))) == inputs


@pytest.mark.parametrize("path", paths())
def test_crc32c(path):
    def bitwise(data):
        crc = 0xFFFFFFFF
        for byte in data:
            crc ^= byte
            for _ in range(8):
                crc = crc >> 1 ^ 0x82F63B78 * (crc & 1)
        return crc ^ 0xFFFFFFFF

    for size in (*range(20), 767, 768, 769, 5000):
        data = random.Random(size).randbytes(size)
        assert loop.checksum(cpu.load("crc32c", path).ADDRESS, data) == bitwise(data)


@pytest.mark.parametrize("path", [*paths(), "abacus"])
def test_a_forced_path_is_used_or_refused(path):
    code = "import sys, replay.pglz; print([m for m in sys.modules if 'fast_decode' in m])"
    environment = os.environ | {"REPLAY_CPU": path}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment, capture_output=True, text=True
    )
    if path in paths():
        assert done.stdout == f"['replay.cyext.fast_decode_{path}']\n"
    else:
        assert "REPLAY_CPU=abacus" in done.stderr


def test_the_functions_work_in_a_process_that_only_unpickles_them():
    stream = pglz.compress(TEXT)
    calls = [
        (pglz.compress, (TEXT,)),
        (pglz.decompress, (stream, len(TEXT))),
        (pglz.decompress_prefix, (stream, 9)),
    ]
    code = (
        "import pickle, sys; calls = pickle.load(sys.stdin.buffer); "
        "pickle.dump([function(*arguments) for function, arguments in calls], sys.stdout.buffer)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], input=pickle.dumps(calls))
    assert pickle.loads(printed) == [stream, TEXT, TEXT[:9]]
