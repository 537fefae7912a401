import hashlib
import os
import re
import shutil
import struct
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from elftools.elf.elffile import ELFFile

from replay.cyext import guarded
from replay.errors import ReplayError
from replay.kernels import codecs, own, registry
from replay.kernels.in_server import Preload, preloaded
from replay.model.blobs import Blobs
from replay.postgres import installation
from replay.postgres.cluster import temporary_cluster
from replay.system import processes
from replay.system.files import scratch_folder
from replay.system.libraries import open_library
from tests.support import ROOT

USER_KERNEL = ROOT / "tests" / "data" / "kernel.c"
PLANTING = f"{USER_KERNEL},cflags=-DAT_CALL=calls -DFAULT="
BODY = "a row of a table, and then another; " * 300


@pytest.mark.parametrize(
    ("spec", "ops"),
    [
        ("pglz-fast", ["decompress", "compress"]),
        ("pglz-turbo", ["compress"]),
        ("pglz-hacked8", ["decompress"]),
        (str(USER_KERNEL), ["decompress"]),
        (f"{own.plain_library('classic_encode')},fn=pglz_vanilla_compress_signed", ["compress"]),
    ],
    ids=["fast", "turbo", "hacked8", "file", "named function"],
)
def test_a_kernel_replaces_what_it_has(spec, ops):
    assert [kernel.op for kernel in registry.for_server(spec)] == ops


def test_what_is_no_pglz_kernel_is_refused(tmp_path):
    (tmp_path / "text.so").write_text("no library")
    for spec, reason in [
        ("lz4", "is no pglz kernel"),
        (str(tmp_path / "text.so"), "cannot be read as a shared library"),
        (str(own.plain_library("classic_decode")), "no pglz_decompress and no pglz_compress"),
    ]:
        with pytest.raises(ReplayError, match=reason):
            registry.for_server(spec)


@pytest.mark.parametrize("op", ["decompress", "compress"])
def test_our_libraries_need_no_python(op):
    for kernel in own.kernels(op).values():
        assert open_library(kernel.library)[kernel.symbol]
        with open(kernel.library, "rb") as file:
            symbols = ELFFile(file).get_section_by_name(".dynsym").iter_symbols()
            assert not [symbol.name for symbol in symbols if "Py" in symbol.name]


@pytest.mark.parametrize(
    ("spec", "fault"),
    [
        ("pglz-fast", None),
        ("postgres", None),
        (f"{PLANTING}if(!complete)target[raw_size]++", "wrote outside its buffer"),
        (f"{PLANTING}if(!complete)target[0]++", "gave wrong bytes"),
    ],
    ids=["fast", "postgres", "overrun", "wrong"],
)
def test_a_decompressor_for_a_server_is_checked_on_prefixes(spec, fault):
    raw = Blobs.of([BODY[start:].encode() for start in range(20)])
    streams = codecs.compress("pglz", raw)
    results, progress = np.zeros((2, len(raw)), np.int64)
    entry = registry.for_server(spec)[0].load()
    calls, expected = streams.jobs(raw.sizes), raw.jobs(raw.sizes)
    found = guarded.check(entry, None, calls, streams.data, expected, raw.data, results, progress)
    assert found == (fault and f"{fault} when asked for a prefix")


@pytest.mark.slow
def test_calls_are_counted_across_processes_and_a_crash(postgres):
    read = "select md5(body) from notes"
    digest = hashlib.md5(BODY.encode()).hexdigest()
    with (
        preloaded(registry.for_server("pglz-fast"), postgres) as preload,
        temporary_cluster(postgres, {"autovacuum": "off"}) as cluster,
    ):
        assert preload.calls() == {"decompress": 0, "compress": 0}
        cluster.sql("create table notes (body text compression pglz)")
        preload.attach(cluster)
        cluster.restart()
        cluster.sql("insert into notes select %s from generate_series(1, 50)", BODY)
        for _ in range(2):
            assert cluster.sql(read) == [(digest,)] * 50
        cluster.crash()
        cluster.start()
        assert cluster.sql(read) == [(digest,)] * 50
        assert preload.calls() == {"decompress": 150, "compress": 50}
        preload.detach(cluster)
        cluster.restart()
        assert cluster.sql(read) == [(digest,)] * 50
        assert preload.calls() == {"decompress": 150, "compress": 50}


@pytest.mark.slow
def test_the_server_runs_the_users_code_and_no_other():
    postgres = installation.find()
    marking = f"{PLANTING}if(*target==97)*target=65"
    with (
        preloaded(registry.for_server(marking), postgres) as preload,
        temporary_cluster(postgres) as cluster,
    ):
        preload.attach(cluster)
        cluster.restart()
        cluster.sql("create table notes as select repeat('a', 5000) as body")
        assert cluster.value("select left(body || '', 3) from notes") == "Aaa"
        assert set(preload.calls()) == {"decompress"}


def bypass_the_entry(program, caller, callee):
    """Make `caller` run `callee` without passing its first bytes, as an inlined copy would."""

    def instructions(function):
        listing = processes.run(["objdump", f"--disassemble={function}", "-w", program])
        lines = re.findall(r"^ +(\w+):\t([\w ]+?) *\t(.*)", listing, re.MULTILINE)
        return [(int(address, 16), bytes.fromhex(code), text) for address, code, text in lines]

    code = bytearray(program.read_bytes())  # Its addresses equal its offsets in the file.
    addresses = [address for address, _, _ in instructions(callee)]
    entry, resume = addresses[0], next(a for a in addresses if a >= addresses[0] + 16)
    unused = instructions("pg_promote")[0][0]
    detour = code[entry:resume] + b"\xe9" + struct.pack("<i", entry - unused - 5)
    code[unused : unused + len(detour)] = detour
    (after_call,) = (
        address + len(call)
        for address, call, text in instructions(caller)
        if re.search(rf"call.*<{callee}[@>]", text)
    )
    struct.pack_into("<i", code, after_call - 4, unused - after_call)
    program.write_bytes(code)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("caller", "work"),
    [("pglz_decompress_datum_slice", "reads a prefix"), ("RestoreBlockImage", "restores a page")],
)
def test_a_build_that_has_inlined_pglz_in_one_place_is_refused(caller, work):
    with scratch_folder() as bindir:
        bindir.chmod(0o755)
        for name in ("initdb", "postgres"):
            shutil.copy(installation.find().program(name), bindir)
        bypass_the_entry(bindir / "postgres", caller, "pglz_decompress")
        with (
            pytest.raises(ReplayError, match=f"when it {work}.*has inlined pglz"),
            preloaded(registry.for_server("pglz-fast"), installation.find(bindir)),
        ):
            pass


HAS_ITS_TABLES = """
import ctypes, os
RTLD_DI_TLS_DATA, tables = 10, ctypes.c_void_p()
kernel = ctypes.c_void_p(ctypes.CDLL(os.environ["REPLAY_COMPRESS_LIBRARY"])._handle)
ctypes.CDLL("libdl.so.2").dlinfo(kernel, RTLD_DI_TLS_DATA, ctypes.byref(tables))
print(bool(tables))
"""


def test_our_tables_exist_before_the_first_call_and_so_stay_out_of_the_heap():
    server = SimpleNamespace(owner=None, environment=dict(os.environ))
    with scratch_folder() as folder:
        Preload(registry.for_server("pglz-fast"), folder).attach(server)
        asked = [sys.executable, "-S", "-c", HAS_ITS_TABLES]
        assert processes.run(asked, env=server.environment) == "True\n"
