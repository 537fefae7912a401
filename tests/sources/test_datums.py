import gzip
import hashlib
import random
import shutil
import struct
from collections import Counter

import pytest

import replay
from replay import pglz
from replay.errors import InputError
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from replay.sources.heap import datums
from tests.support import PAGE

VALUES = """
select coalesce(pg_column_compression(v), 'none'), pg_column_size(v), md5(v) from t
 where pg_column_compression(v) is not null or pg_column_size(v) = octet_length(v)"""


def found(trace):
    frame = trace.to_pandas()
    return Counter(
        (row.method, row.stored_size, hashlib.md5(trace.raw(row.Index)).hexdigest())
        for row in frame[frame.kind != "page_image"].itertuples()
    )


def value(source):
    words = [source.randbytes(9) for _ in range(30)]
    count = int(2 ** source.uniform(7, 13))
    return source.choice(
        [source.randbytes(3 * count), b"".join(source.choices(words, k=count)), words[0] * count]
    )


def decoy():
    """Not compressed, and yet a size word with a sound pglz stream."""
    source = random.Random(0)
    raw = b"".join(source.randbytes(7) * 8 for _ in range(400))
    return struct.pack("<I", len(raw)) + pglz.compress(raw)


@pytest.fixture(scope="module", params=["replica", "logical"])
def written(request, postgres, tmp_path_factory):
    """A table's WAL and files, and what the server says of its values."""
    folder, source = tmp_path_factory.mktemp("table"), random.Random(1)
    settings = workloads.QUIET | {"wal_level": request.param, "wal_compression": "on"}
    with (
        temporary_cluster(postgres, settings, segment_mib=1) as cluster,
        cluster.connect() as session,
    ):
        session.execute("create table t (id serial, flag bool, label text, v bytea)")
        with workloads.written_wal(cluster) as wal:
            for method in ("pglz", "lz4", "pglz"):
                session.execute(f"set default_toast_compression = {method}")
                for _ in range(25):
                    if source.random() < 0.3:  # The next row is then logged only as an image.
                        session.execute("checkpoint")
                    session.execute("insert into t (label, v) values ('x', %s)", [value(source)])
                with session.cursor().copy("copy t (flag, v) from stdin") as copy:
                    for _ in range(25):
                        copy.write_row([True, value(source)])
                session.execute("insert into t (v) values (null)")
                session.execute("update t set v = %s where v is null", [value(source)])
            session.execute("alter table t alter v set storage external")
            session.execute(
                "insert into t (v) values (%s), (%s)", [decoy(), source.randbytes(3 * 1996)]
            )
        session.execute("checkpoint")
        numbers = cluster.sql(
            "select relfilenode, pg_relation_filenode(reltoastrelid) from pg_class where "
            "relname = 't'"
        )[0]
        for number in numbers:
            shutil.copy(next(cluster.data.glob(f"base/*/{number}")), folder)
        (folder / "wal").mkdir()
        for segment in wal.segments:
            shutil.copy(segment, folder / "wal")
        return folder / "wal", *(folder / str(n) for n in numbers), Counter(cluster.sql(VALUES))


def test_wal_yields_each_value_once(written):
    wal, heap, toast, expected = written
    trace = replay.read(wal, replay.Selection(relations=[heap.name, toast.name]))
    assert found(trace) == expected
    assert {method for method, *_ in expected} == {"none", "pglz", "lz4"}
    frame = trace.to_pandas()
    assert frame[frame.kind == "inline_datum"].inferred.all()
    assert not frame[frame.kind == "external_datum"].inferred.any()


def test_files_yield_each_value_once(written):
    _, heap, toast, expected = written
    assert found(replay.read([toast, heap])) == expected


def test_parts_and_pages_may_come_in_any_order(written, tmp_path):
    _, heap, toast, expected = written
    data = toast.read_bytes()
    pages = [data[at : at + PAGE] for at in range(0, len(data), PAGE)]
    random.Random(3).shuffle(pages)
    (tmp_path / toast.name).write_bytes(b"".join([bytes(PAGE), *pages[::2]]))
    (tmp_path / f"{toast.name}.1.gz").write_bytes(gzip.compress(b"".join(pages[1::2])))
    (tmp_path / f"{toast.name}_fsm").write_bytes(b"other")
    shutil.copy(heap, tmp_path / "renamed")
    assert found(replay.read(tmp_path)) == expected


def test_a_file_and_its_copy_are_refused(written, tmp_path):
    heap = written[1]
    shutil.copy(heap, tmp_path)
    (tmp_path / f"{heap.name}.gz").write_bytes(gzip.compress(heap.read_bytes()))
    with pytest.raises(InputError, match="A copy would count twice"):
        replay.scan(tmp_path)


def test_without_pointers_values_are_inferred(written, monkeypatch):
    _, heap, toast, expected = written
    alone = replay.read(toast)
    assert alone.to_pandas().inferred.all()
    # Only its pointer gives the decoy away, or shows that a full chunk is the last.
    missed = expected - found(alone) - found(replay.read(heap))
    assert {size for _, size, _ in missed} == {len(decoy()), 3 * 1996}
    assert alone.summary.incomplete_datums == 1
    monkeypatch.setattr(datums, "_WAITING_BYTES", 400_000)
    monkeypatch.setattr("replay.sources.heap.relation._BLOCK", 4 * PAGE)
    assert found(replay.read(toast)) == found(alone)


def test_a_cut_file_reports_what_is_incomplete(written, tmp_path):
    _, heap, toast, expected = written
    data = toast.read_bytes()
    cut = tmp_path / toast.name
    cut.write_bytes(b"".join(data[at : at + PAGE] for at in range(0, len(data), 2 * PAGE)) + b"x")
    trace = replay.read([heap, cut])
    assert found(trace) < expected
    assert trace.summary.incomplete_datums > 5
    assert "cut short" in trace.summary.notes[0]


def test_a_damaged_page_is_named(written, tmp_path):
    data = bytearray(written[2].read_bytes())
    data[3 * PAGE + 12 : 3 * PAGE + 16] = b"\xff" * 4
    (tmp_path / "16400.2").write_bytes(data)
    with pytest.raises(InputError, match=rf"16400\.2: damaged at byte {3 * PAGE}: block 262147"):
        replay.scan(tmp_path)


def test_scan_says_when_it_did_not_look(written):
    datums = replay.scan(written[0], datums=False)["datums"]
    assert (datums["searched"], datums["count"]) == (False, None)
