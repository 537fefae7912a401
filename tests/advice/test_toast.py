import random
import shutil

import pytest
from psycopg.sql import SQL, Identifier

import replay
from replay.advice import recommend
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.support import SEGMENT, cli

SETTINGS = ("off", "pglz", "lz4", "zstd")
COLUMNS = ("body", "details", "readings", "noise")


@pytest.fixture(scope="module")
def runs(postgres, tmp_path_factory):
    """The same workload under each setting: its WAL, and what the server says that it wrote."""
    outcomes = {}
    for setting in SETTINGS:
        folder = tmp_path_factory.mktemp(setting)
        with temporary_cluster(
            postgres, workloads.QUIET | {"wal_compression": setting}, segment_mib=1
        ) as cluster:
            cluster.pgbench("-i", "-q")
            script = workloads.add_documents(cluster)
            with workloads.written_wal(cluster) as wal:
                start = cluster.insert_lsn()
                for stage in range(3):
                    cluster.sql("checkpoint")
                    cluster.pgbench(
                        "-n",
                        "-t",
                        400,
                        "-b",
                        "tpcb-like@19",
                        "-f",
                        f"{script}@1",
                        f"--random-seed={stage}",
                    )
                size = cluster.insert_lsn() - start
            for segment in wal.segments:
                shutil.copy(segment, folder)
        outcomes[setting] = folder, replay.scan(folder)["wal"]["stored_image_bytes"], size
    return outcomes


@pytest.mark.parametrize(
    ("written_with", "sample_bytes"), [("pglz", None), ("off", None), ("zstd", 8 << 20)]
)
def test_wal_predictions_match_real_servers(runs, written_with, sample_bytes):
    wal = replay.advise(
        runs[written_with][0], reading=replay.Reading(datums=False), sample_bytes=sample_bytes
    )["wal"]
    assert wal["current"] == written_with
    assert wal["image_bytes"][written_with] == runs[written_with][1]
    for row in wal["settings"]:
        _, image_bytes, wal_bytes = runs[row["setting"]]
        low, high = row["image_bytes_interval"]
        assert row["image_bytes"] == pytest.approx(image_bytes, rel=0.02, abs=high - low)
        assert row["wal_bytes"] == pytest.approx(wal_bytes, rel=0.02, abs=high - low)
        assert row["write_core_share"] == pytest.approx(row["write_seconds"] / wal["seconds"])
    assert 0 < wal["seconds"] < 120
    assert [row["codec"] for row in wal["studies"]] == ["snappy", "lz4hc"]


@pytest.fixture(scope="module")
def tables(postgres):
    with temporary_cluster(postgres, workloads.QUIET) as cluster:
        script, source = workloads.add_documents(cluster), random.Random(1)
        cluster.sql("alter table documents add noise bytea")
        for method in ("pglz", "lz4", "none"):
            cluster.restart(default_toast_compression=method.replace("none", "pglz"))
            for column in COLUMNS * (method == "none"):
                cluster.sql(f"alter table documents alter {column} set storage external")
            cluster.pgbench("-n", "-t", 400, "-f", script, "--random-seed=1")
            for row in range(1, 60):
                cluster.sql(
                    "insert into documents (noise) values (%s)", source.randbytes(3000 + row)
                )
            # Copying keeps each value as it is stored.
            cluster.sql(
                f'create table "{method}; x" (like documents including storage); insert into '
                f'"{method}; x" table documents; truncate documents'
            )
        cluster.restart(default_toast_compression="pglz")
        yield cluster


def column_advice(cluster, tmp_path, method, **options):
    replay.capture_server(
        cluster.dsn, tmp_path / "t", selection=replay.Selection(relations=f"{method}; x"), **options
    )
    advice = replay.advise(tmp_path / "t")
    return advice, {column["column"]: column for column in advice["columns"]}


def real_size(cluster, method, column):
    query = SQL("select sum(pg_column_size({})) from {}").format(
        Identifier(column), Identifier(f"{method}; x")
    )
    return cluster.value(query)


@pytest.mark.parametrize("written_with", ["pglz", "lz4"])
def test_column_predictions_match_real_tables(tables, tmp_path, written_with):
    _, columns = column_advice(tables, tmp_path, written_with)
    for name in COLUMNS:
        predicted = {
            method: row["stored_bytes"] for method, row in columns[name]["by_method"].items()
        }
        assert predicted == pytest.approx(
            {m: real_size(tables, m, name) for m in predicted}, rel=0.02
        )
    assert [name for name in COLUMNS if columns[name]["gains_nothing"]] == ["noise"]


def test_a_sample_is_scaled_with_an_interval(tables, tmp_path):
    _, columns = column_advice(tables, tmp_path, "pglz", budget=600_000)
    for name in COLUMNS[:3]:
        assert columns[name]["sampled_values"] < columns[name]["values"] / 2
        lz4 = columns[name]["by_method"]["lz4"]
        low, high = lz4["stored_bytes_interval"]
        assert 0 < high - low < 0.1 * high
        assert lz4["stored_bytes"] == pytest.approx(real_size(tables, "lz4", name), abs=high - low)


def test_the_sql_runs_as_printed_and_was_not_run(tables, tmp_path):
    advice, _ = column_advice(tables, tmp_path, "pglz")
    storage = """select attstorage from pg_attribute
        where attrelid = '"pglz; x"'::regclass and attname = 'noise'"""
    with tables.connect() as session, session.transaction(force_rollback=True):
        assert session.execute(storage).fetchone() == ("x",)
        for each in advice["recommendations"]:
            session.execute(" ".join(each["sql"]).encode())
        assert session.execute(storage).fetchone() == ("e",)
        odd = 'a"\n\\b; drop'
        assert (
            session.execute(f"select 1 as {recommend._quoted(odd)}".encode()).description[0].name
            == odd
        )


def column(current, sizes, reads):
    by_method = {
        method: {"stored_bytes": size << 20, "write_seconds": read * 10, "read_seconds": read}
        for method, size, read in zip(
            ("none", "pglz", "lz4"), (100, *sizes), (0, *reads), strict=True
        )
    }
    names = {
        "relation": "s.t",
        "schema": "s",
        "table": "t",
        "column": "c",
        "server_methods": ["pglz", "lz4"],
    }
    return names | {"current": current, "raw_bytes": 100 << 20, "by_method": by_method}


@pytest.mark.parametrize(
    ("current", "sizes", "reads", "expected"),
    [
        ("pglz", (30, 33), (3, 1), "lz4"),
        ("pglz", (30, 50), (3, 1), None),  # Much larger.
        ("pglz", (30, 29), (3, 4), None),  # Slower.
        ("pglz", (100, 80), (0, 1), "none"),
        ("pglz", (100, 70), (0, 1), "lz4"),
        ("lz4", (30, 33), (3, 1), None),
        ("lz4", (30, 50), (3, 4), "pglz"),
        ("lz4", (100, 99), (0, 1), "none"),
        ("none", (30, 33), (3, 1), "lz4"),
        ("none", (100, 90), (0, 1), None),
    ],
)
def test_what_is_recommended_for_a_column(current, sizes, reads, expected):
    (advice,) = recommend.for_columns([column(current, sizes, reads)], 18)
    assert advice.change_to == expected
    assert bool(advice.sql) == bool(expected)


@pytest.mark.parametrize(
    ("major", "current", "sizes", "core", "expected"),
    [
        (18, "off", (40, 42, 25), 0.001, "zstd"),
        (18, "off", (40, 42, 25), 0.1, "lz4"),
        (14, "off", (40, 42, 25), 0.001, "pglz"),
        (18, "off", (99, 99, 97), 0.001, None),
        (18, "pglz", (40, 42, 40), 0.1, "lz4"),
        (18, "lz4", (40, 42, 25), 0.1, None),
        (18, "zstd", (40, 42, 25), 0.1, None),
    ],
)
def test_what_is_recommended_for_wal(major, current, sizes, core, expected):
    rows = [
        {
            "setting": name,
            "wal_bytes": size,
            "write_seconds": cpu,
            "restore_seconds": cpu / 9,
            "write_core_share": cpu * core,
        }
        for name, size, cpu in zip(SETTINGS, (100, *sizes), (0, 20, 1, 5), strict=True)
    ]
    assert (
        recommend.for_wal({"major": major, "current": current, "settings": rows}).change_to
        == expected
    )


def test_a_projection_follows_from_the_share_and_the_ratio(tmp_path):
    (tmp_path / "stacks").write_text("main;RestoreBlockImage;pglz_decompress 400\nmain;redo 600\n")
    replay.profile_file(tmp_path / "stacks").save(tmp_path / "profile")
    advice = replay.advise(SEGMENT, profile=tmp_path / "profile")
    seconds = {row["setting"]: row["restore_seconds"] for row in advice["wal"]["settings"]}
    projected = {row["codec"]: row["speedup"] for row in advice["projection"]["rows"]}
    assert projected["none"] == pytest.approx(1 / 0.6)
    assert projected["lz4"] == pytest.approx(1 / (0.6 + 0.4 * seconds["lz4"] / seconds["pglz"]))
    assert (
        "Projection, not a measurement"
        in cli("advise", SEGMENT, "--profile", tmp_path / "profile").stdout
    )
