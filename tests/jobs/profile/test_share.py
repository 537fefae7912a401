import gzip

import pytest

import replay
from replay.errors import InputError
from replay.report import text, views

FOLDED = """\
main;PostgresMain;scalarineqsel;get_attstatsslot;pg_detoast_datum_copy;pglz_decompress 300
main;PostgresMain;scalarineqsel;get_attstatsslot;pglz_decompress;__memmove_avx_unaligned_erms 100
main;PostgresMain;textcat;pglz_decompress_datum;__memmove_avx_unaligned_erms 50
main;PostgresMain;textcat;pglz_decompress_datum;palloc 50
main;StartupXLOG;RestoreBlockImage;[liblz4.so.1.9.4] 100
main;PostgresMain;XLogInsert;[liblz4.so.1.9.4] 150
main;PostgresMain;ExecScan 250
"""


def profile(tmp_path, content):
    (tmp_path / "stacks").write_bytes(content if isinstance(content, bytes) else content.encode())
    return replay.profile_file(tmp_path / "stacks")


def test_shares_callers_and_processes(tmp_path):
    result = profile(tmp_path, FOLDED)
    found = result["decompression"]
    assert (found["share"], found["self_share"], result["compression"]["share"]) == (
        0.55,
        0.4,
        0.15,
    )
    assert found["interval"] == pytest.approx([0.519, 0.5806], abs=1e-3)
    assert {codec: row["share"] for codec, row in found["by_codec"].items()} == {
        "pglz": 0.45,
        "lz4": 0.1,
    }
    assert {row["cause"]: row["share"] for row in result["callers"]} == {
        "planner statistics": 0.4, "WAL insert": 0.15, "page restore": 0.1, "detoasting": 0.05,
    }  # fmt: skip
    assert [(row["process"], row["decompression"]) for row in result["by_process"]] == [
        ("backend", 0.5),
        ("startup", 1),
    ]


@pytest.mark.parametrize(
    "saved",
    [
        FOLDED.replace("\n", "\r\n").encode("utf-8-sig"),
        FOLDED.encode("utf-16"),
        FOLDED.replace("\n", " \n\n").strip().encode(),
        gzip.compress(FOLDED.encode()),
    ],
    ids=range(4),
)
def test_the_way_a_file_was_saved_does_not_matter(tmp_path, saved):
    assert profile(tmp_path, saved).fields == profile(tmp_path, FOLDED).fields


@pytest.mark.parametrize(
    ("stacks", "why"),
    [
        ("main;work 20", "only 20 samples"),
        ("main;work 500\n[unknown] 500", "without symbols"),
        ("main;work 500\n[liblz4.so.1] 500", "unknown direction"),
    ],
)
def test_not_knowing_never_reads_as_zero(tmp_path, stacks, why):
    result = profile(tmp_path, stacks)
    assert result["decompression"]["share"] is None
    answer = views.document_of(result.to_json()).answer
    assert "is unknown" in answer
    assert why in answer


def test_none_seen_is_given_as_a_bound(tmp_path):
    shown = text.mail(views.document_of(profile(tmp_path, "main;work 1000").to_json()))
    assert "in no sample (under 0.4%)" in shown


def test_perf_script_weighs_by_period_and_counts_one_event(tmp_path):
    sample = (
        "Web Content 7/7 [001] 5.5: {} {}:\n\t  40a1 {}+0x1f (/opt/a b/postgres)\n\t 11 main "
        "(/bin/x (deleted))\n\n"
    )
    content = sample.format(3, "cycles:u", "pglz_decompress") + sample.format(
        1, "cycles:u", "f(int, char)"
    )
    result = profile(
        tmp_path, "# a header\n" + (content + sample.format(9, "page-faults", "g")) * 100
    )
    assert (result["samples"], result["decompression"]["share"]) == (200, 0.75)
    assert "user mode only" in result["denominator"]
    assert result["top_symbols"][1] == {
        "symbol": "f(int, char)",
        "object": "postgres",
        "self_share": 0.25,
    }


def test_perf_script_without_call_graphs(tmp_path):
    line = (
        "        postgres  71  5.5:     250000 cpu-clock:      55d0c1 pglz_decompress+0x4 "
        "(/bin/postgres)\n"
    )
    result = profile(tmp_path, (line + line.replace("pglz_decompress", "other")) * 100)
    assert result["decompression"]["self_share"] == 0.5
    assert "stacks are whole" in result["notes"][0]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        ("a;b 1\n\nno count here\n", "line 3"),
        ("", "no samples"),
        (b"\0\1\2" * 50, "not perf.data"),
        (b"PERFILE2" + bytes(200), "perf cannot read"),
        ('{"a": 1}', "speedscope"),
        ("<svg></svg>", "not a flame graph"),
    ],
    ids=range(6),
)
def test_bad_files(tmp_path, content, said):
    with pytest.raises(InputError, match=said):
        profile(tmp_path, content)


def test_a_few_named_samples_do_not_make_a_blind_profile_known(tmp_path):
    blind = profile(tmp_path, "main;work 100\n[unknown] 899\nmain;pglz_decompress 1")
    assert blind["decompression"]["share"] is None
    undirected = profile(tmp_path, "main;work 600\n[liblz4.so.1] 399\nLZ4_decompress_safe 1")
    assert undirected["decompression"]["share"] is None
    partly = profile(tmp_path, "main;work 500\n[unknown] 200\nmain;pglz_decompress 300")
    assert partly["decompression"]["interval"][1] > 0.5
    assert "at least 30.0%" in views.document_of(partly.to_json()).answer


def test_sums_of_periods_are_not_counts_of_samples(tmp_path):
    result = profile(tmp_path, "main;pglz_decompress 3003003\nmain;work 7007007")
    assert (result["samples"], result["decompression"]["share"]) == (10, 0.3)


def script(*frames, who="postgres 7", event="5 cpu-clock:"):
    lines = (f"\t{frame}" if not frame.startswith("  ") else frame for frame in frames)
    return "\n".join([f"{who} 5.5: {event}", *lines, "\t11 main (/bin/postgres)\n\n"]) * 100


PGLZ, OTHER = "a1 pglz_decompress+0x4 (/bin/postgres)", "b2 work (/bin/postgres)"
IDLE = script("ffffffff81000000 default_idle ([kernel.kallsyms])", who="swapper 0")


@pytest.mark.parametrize(
    ("content", "self_share"),
    [
        (script("c3 __memcpy_avx+0x5 (inlined)", PGLZ) + script(OTHER), 0),
        (script("a1 memcpy+0x5 (inlined)", PGLZ) + script(OTHER), 0.5),
        (script("c3 memmove (/lib/libc.so.6)", "  memmove.S:7", PGLZ) + script(OTHER), 0),
        (script(PGLZ) + script(OTHER) + IDLE * 9, 0.5),
        (script(PGLZ) + script("ffffffffc0000000 ZSTD_decompressBlock (/lib/zstd.ko)"), 0.5),
        (
            script(PGLZ, event="5 cpu_atom/cycles/:") + script(OTHER, event="5 cpu_core/cycles/:"),
            0.5,
        ),
        (script(PGLZ, event="") + script(OTHER, event=""), 0.5),
        ("a 0 0.0: PERF_RECORD_FORK(1:1):(2:2)\n" * 9 + script(PGLZ) + script(OTHER), 0.5),
    ],
    ids=["libc", "inlined", "srcline", "idle", "kernel", "hybrid", "no event", "task events"],
)
def test_forms_of_perf_script(tmp_path, content, self_share):
    result = profile(tmp_path, content)
    found = result["decompression"]
    assert (result["samples"], found["share"], found["self_share"]) == (200, 0.5, self_share)
    result.save(tmp_path / "saved")
    assert replay.profile_file(tmp_path / "saved/stacks.folded")["decompression"]["share"] == 0.5
