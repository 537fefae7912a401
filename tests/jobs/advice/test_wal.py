import shutil
import time

import pytest

import replay
from replay.errors import InputError
from replay.jobs.advice.wal import rules as wal_rules
from replay.postgres import workloads
from replay.postgres.cluster import temporary_cluster
from tests.support import SEGMENT, TRACE, cli

SETTINGS = ("off", "pglz", "lz4", "zstd")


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
    assert (wal["current"], wal["mixed"]) == (written_with, False)
    assert wal["image_bytes"][written_with] == runs[written_with][1]
    for row in wal["settings"]:
        _, image_bytes, wal_bytes = runs[row["setting"]]
        low, high = row["image_bytes_interval"]
        assert row["image_bytes"] == pytest.approx(image_bytes, rel=0.02, abs=high - low)
        assert row["wal_bytes"] == pytest.approx(wal_bytes, rel=0.02, abs=high - low)
    assert 0 < wal["seconds"] < 120
    assert [row["codec"] for row in wal["studies"]] == ["snappy", "lz4hc"]


def wal_advice(source, **filters):
    reading = replay.Reading(replay.Selection(**filters), datums=False)
    return replay.advise(source, reading=reading)


def test_a_part_of_the_images_gives_no_advice_for_the_server(tmp_path):
    """The rest of the WAL would count as a cost that no setting changes."""
    units = replay.read(SEGMENT, datums=False).to_pandas()
    rare = units.groupby("relation").raw_size.sum().idxmin()
    replay.read(SEGMENT, replay.Selection(relations=rare)).save(tmp_path / "part")
    replay.read(SEGMENT, datums=False).save(tmp_path / "whole")
    for advice in (
        wal_advice(SEGMENT, relations=rare),
        wal_advice(tmp_path / "part"),
        wal_advice(tmp_path / "whole", start_lsn=f"0/{units.lsn[400]:X}"),
    ):
        assert advice["wal"]["current"] is None
        assert {row["wal_bytes"] for row in advice["wal"]["settings"]} == {None}
        assert [(r["change_to"], r["decided"]) for r in advice["recommendations"]] == [
            (None, False)
        ]
    assert "cannot settle wal_compression" in cli("advise", tmp_path / "part").stdout
    assert wal_advice(SEGMENT, kinds="page_image")["wal"]["current"] == "pglz"


def test_filters_that_leave_nothing_are_named():
    said = cli("advise", TRACE, "--table", "document", status=2).stderr
    assert "no unit of the relation document; the largest there are public." in said
    assert "names no column" in cli("scan", SEGMENT, "--column", "body").stdout


def write_images(cluster, rows):
    cluster.sql("checkpoint")
    cluster.sql(f"update pgbench_accounts set abalance = 1 where aid % 61 = 0 and aid < {rows}")


def test_the_setting_is_that_of_the_latest_images(postgres):
    settings = workloads.QUIET | {"wal_compression": "zstd"}
    with temporary_cluster(postgres, settings, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        with workloads.written_wal(cluster) as written:
            write_images(cluster, 100_000)
            cluster.restart(wal_compression="off")
            write_images(cluster, 10_000)
        advice = wal_advice(written.segments)
    assert (advice["wal"]["current"], advice["wal"]["mixed"]) == ("off", True)
    assert advice["recommendations"][0]["change_to"] in ("lz4", "zstd")


def test_a_share_of_a_core_is_over_the_time_that_the_images_took(postgres):
    def burst():
        with workloads.written_wal(cluster) as written:
            cluster.sql("select txid_current()")
            write_images(cluster, 5_000)
        return written.segments

    with temporary_cluster(postgres, workloads.QUIET, segment_mib=1) as cluster:
        cluster.pgbench("-i", "-q")
        first = burst()
        with workloads.written_wal(cluster) as bulk:  # All its images precede its first commit.
            write_images(cluster, 100_000)
            cluster.sql("select txid_current()")
        time.sleep(1)
        last = burst()
        seconds = [wal_advice(part)["wal"]["seconds"] for part in (first, last, first + last)]
        assert seconds[2] == pytest.approx(seconds[0] + seconds[1])
        untimed = wal_advice(bulk.segments)["wal"]["settings"]
        assert {row["write_core_share"] for row in untimed} == {None}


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
        wal_rules.recommend({"major": major, "current": current, "settings": rows}).change_to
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


def test_a_projection_keeps_the_doubts_of_its_profile(tmp_path):
    (tmp_path / "stacks").write_text("main;RestoreBlockImage;pglz_decompress 8\nmain;redo 12\n")
    profile = replay.profile_file(tmp_path / "stacks")
    replay.write_report(replay.advise(SEGMENT, profile=profile), tmp_path / "advice.md")
    assert "only 20 samples" in (tmp_path / "advice.md").read_text()


def test_nothing_is_projected_from_a_kernel_that_no_server_runs():
    profile = replay.profile_replay(SEGMENT, "pglz-fast", seconds=0.2)
    with pytest.raises(InputError, match="which no server runs"):
        replay.advise(SEGMENT, profile=profile)
