import gzip

import pytest

import replay
from replay.errors import InputError
from tests.jobs.profile.support import FOLDED, profile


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
    assert profile(tmp_path, saved).to_json() == profile(tmp_path, FOLDED).to_json()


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
        ("main;pglz_decompress 400 100\nmain;work 600 900", "line 1 has two counts"),
        ("main;work 600\nmain;f (a.py:1) 0 900", "line 2 has two counts"),
        (gzip.compress(FOLDED.encode() * 99)[:-30], "cut short"),
        (b"\0\1\2" * 50, "not perf.data"),
        (b"PERFILE2" + bytes(200), "perf cannot read"),
        ('{"a": 1}', "speedscope"),
        ("<svg></svg>", "not a flame graph"),
    ],
    ids=range(9),
)
def test_bad_files(tmp_path, content, said):
    with pytest.raises(InputError, match=said):
        profile(tmp_path, content)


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


@pytest.mark.parametrize(
    "spelling",
    [
        "postgres`{}", "postgres`{}+0x1f", "/usr/bin/postgres`{}", "postgres!{}", "postgres.exe!{}",
        "postgres:{}", "[postgres] {}", "_{}", ".{}", " {} ", "{}+0x1f", "{} + 12", "{}.isra.0",
        "{}.part.0.cold", "{} (in postgres)", "{} (postgres)", "{} [postgres]", '"{}"',
        "{} (/usr/bin/postgres)", "{} (pg_lzcompress.c:7)", "{} at pg_lzcompress.c:7", "{}_[i]",
    ],
)  # fmt: skip
def test_the_usual_spellings_of_a_name(tmp_path, spelling):
    main, pglz, other = map(spelling.format, ("main", "pglz_decompress", "md5_calc"))
    result = profile(tmp_path, f"{main};{pglz} 400\n{main};{other} 600\n")
    assert (result.decompression.share, result.doubt, result.whole_stacks) == (0.4, None, 1)


def test_a_blank_frame_and_a_numbered_thread(tmp_path):
    result = profile(tmp_path, "main;pglz_decompress 400\nThread 2 590\nmain;  10\n")
    assert (result.decompression.share, result.unseen_share) == (0.4, 0.01)


@pytest.mark.parametrize(
    "sample",
    [
        "postgres 7 5.5: 5 cpu-clock:\n\t5f7560 (/bin/postgres)\n\t5f1000 (/bin/postgres)\n\n",
        "postgres 7 5.5: 5 cpu-clock:\n\t5f7560\n\t5f1000\n\n",
        "postgres 7 5.5: 5 cpu-clock:\n\t5f7560 [unknown] (/bin/postgres)\n\n",
        "postgres 7 5.5: 5 cpu-clock: 5f7560 (/bin/postgres)\n",
        "postgres 7 5.5: 5 cpu-clock: 407560\n",
        "postgres 7 5.5: 5 cpu-clock:\n",
    ],
    ids=range(6),
)
def test_perf_script_without_symbols_is_unknown(tmp_path, sample):
    result = profile(tmp_path, sample * 500)
    assert (result.samples, result.decompression.share, result.fetching.share) == (500, None, None)


def test_a_name_with_many_suffixes_is_read(tmp_path):
    name = "f" + ".cold" * 200 + "!"  # A pattern with nested repeats would never finish on this.
    assert profile(tmp_path, f"main;{name} 100").samples == 100
