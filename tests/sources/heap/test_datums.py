import gzip
import hashlib
import random
import shutil
import struct
from collections import Counter

import pytest

import replay
from replay import pglz
from replay.cyext.pages import datum_in_page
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


@pytest.fixture(scope="module", params=["replica", pytest.param("logical", marks=pytest.mark.slow)])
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


def test_an_empty_packed_relation_is_passed_over(written, tmp_path):
    _, heap, toast, expected = written
    (tmp_path / "17000.gz").write_bytes(gzip.compress(b""))
    trace = replay.read([heap, toast, tmp_path])
    assert found(trace) == expected
    assert "17000.gz (compressed, and empty" in trace.summary.notes[0]


def test_an_lsn_range_has_the_same_datums_in_wal_and_in_its_trace(written):
    """A later page image shows a datum again, but it counts only where it was first seen."""
    whole = replay.read(written[0])
    lsns = whole.to_pandas().query("kind != 'page_image'").lsn.sort_values()
    for start, end in ((20, -1), (0, 50), (41, 77)):
        part = replay.Selection(start_lsn=lsns.iloc[start], end_lsn=lsns.iloc[end])
        datums = replay.scan(written[0], part)["datums"]
        assert datums == replay.scan(whole, part)["datums"]
        assert datums["count"] == lsns.between(lsns.iloc[start], lsns.iloc[end], "left").sum()


def test_the_digest_does_not_depend_on_the_search_for_datums(written):
    sources = [replay.read(written[0], datums=datums) for datums in (False, True)]
    assert len(sources[0]) < len(sources[1])
    assert len({replay.scan(source)["digest"] for source in [written[0], *sources]}) == 1


def test_the_datum_in_a_page_is_found_or_refused_whatever_the_page_holds(written):
    page, source = written[1].read_bytes()[:PAGE], random.Random(4)
    (word,) = struct.unpack_from("<I", page, 24)
    (xmin,) = struct.unpack_from("<I", page, word & 0x7FFF)
    up_to_label = ([4, 1, -1], [4, 1, 4])
    assert datum_in_page(page, 1, xmin, *up_to_label) == b"\x05x"
    assert datum_in_page(page, 1, xmin, [4, 1], [4, 1]) is None  # The flag is null.
    assert datum_in_page(page, 1, xmin + 1, *up_to_label) is None
    assert datum_in_page(page, 2000, xmin, *up_to_label) is None
    for _ in range(2000):
        torn = bytearray(page)
        torn[source.choice([24, word & 0x7FFF]) + source.randrange(32)] = source.randrange(256)
        assert (datum_in_page(bytes(torn), 1, xmin, [4, 1, -1, -1], [4, 1, 4, 4]) or b"") in torn
