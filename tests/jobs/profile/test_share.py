import pytest

from replay.report import text, views
from tests.jobs.profile.support import FOLDED, profile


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
    ("stacks", "why"),
    [
        ("main;work 20", "only 20 samples"),
        ("main;work 500\n[unknown] 500", "without symbols"),
        ("main;work 500\n[liblz4.so.1] 500", "unknown direction"),
        ("main;work 500\n__memmove_avx_unaligned_erms 500", "lost their callers"),
        ("main;work 500\nmain;_Z15pglz_decompressPKc 500", "does not understand"),
        ("MAIN;PGLZ_DECOMPRESS 500\nMAIN;WORK 500", "does not understand"),
        ("postgres 7001\npostgres 7002", "does not understand"),
        ("main;work 500\nmain;postgres+0x5f7560 500\nmain;0x5f75 500", "without symbols"),
    ],
)
def test_not_knowing_never_reads_as_zero(tmp_path, stacks, why):
    result = profile(tmp_path, stacks)
    assert result["decompression"]["share"] is None
    answer = views.document_of(result).answer
    assert "is unknown" in answer
    assert why in answer


def test_none_seen_is_given_as_a_bound(tmp_path):
    shown = text.mail(views.document_of(profile(tmp_path, "main;work 1000")))
    assert "in no sample (under 0.4%)" in shown


def test_a_few_named_samples_do_not_make_a_blind_profile_known(tmp_path):
    blind = profile(tmp_path, "main;work 100\n[unknown] 899\nmain;pglz_decompress 1")
    assert blind["decompression"]["share"] is None
    undirected = profile(tmp_path, "main;work 600\n[liblz4.so.1] 399\nLZ4_decompress_safe 1")
    assert undirected["decompression"]["share"] is None
    partly = profile(tmp_path, "main;work 500\n[unknown] 200\nmain;pglz_decompress 300")
    assert partly["decompression"]["interval"][1] > 0.5
    assert "at least 30.0%" in views.document_of(partly).answer


@pytest.mark.parametrize(
    "lost",
    [
        "__memmove_avx512_unaligned_erms",
        "prog;__memmove_avx512_unaligned_erms",
        "[unknown];memcpy",
        "[libc.so.6]",
        "__libc_start_call_main;memmove",
        "memmove;asm_exc_page_fault_[k];clear_page_erms_[k]",
        "main;plan;memmove",
    ],
)
def test_a_sample_that_lost_its_callers_widens_the_interval(tmp_path, lost):
    result = profile(tmp_path, f"main;plan;pglz_decompress 500\n{lost} 200\nmain;work 300")
    found = result.decompression
    assert (found.share, result.unseen_share, result.whole_stacks) == (0.5, 0.2, 0.8)
    assert found.interval == pytest.approx([0.469, 0.731], abs=1e-3)
    assert found.ceiling is None
    assert "at least 50.0%" in views.document_of(result).answer


@pytest.mark.parametrize(
    "other", ["main;work;memmove", "prog;work;memmove", "do_syscall_64_[k];vfs_read_[k]", "work"]
)
def test_a_sample_that_cannot_be_a_codecs_is_not_unseen(tmp_path, other):
    result = profile(tmp_path, f"main;plan;pglz_decompress 500\n{other} 500")
    assert (result.unseen_share, result.doubt, result.decompression.ceiling) == (0, None, 2)


def test_even_a_few_lost_samples_widen_the_interval(tmp_path):
    result = profile(tmp_path, "main;pglz_decompress 5000\nmemmove 100\nmain;work 4900")
    assert result.decompression.interval == pytest.approx([0.4902, 0.5198], abs=1e-4)
    assert result.doubt is None


def test_a_stack_with_a_hole_is_not_whole(tmp_path):
    assert profile(tmp_path, "main;[unknown];work 500\nmain;work 500").whole_stacks == 0.5


TOAST = """\
main;ExecScan;textcat;detoast_attr;[postgres];heap_fetch_toast_slice;_bt_search 700
main;ExecScan;textcat;detoast_attr;[postgres];table_open 100
main;ExecScan;text_substring;[postgres];heap_fetch_toast_slice 40
main;ExecScan;text_substring;[postgres];table_open;relation_open 10
main;ExecScan;textcat;detoast_attr;pglz_decompress_datum;pglz_decompress 7
main;ExecScan;textcat;detoast_attr;pglz_decompress_datum;palloc 3
main;ExecScan;numeric_add;pg_detoast_datum;detoast_attr;palloc;AllocSetAlloc 40
main;ExecScan;[postgres];table_open 100
"""


def test_fetching_stands_beside_decompression(tmp_path):
    result = profile(tmp_path, TOAST)
    assert (result["fetching"]["share"], result["decompression"]["share"]) == (0.85, 0.007)
    assert [(row.caller, row.share) for row in result.fetching_callers] == [
        ("textcat", 0.8),
        ("text_substring", 0.05),
    ]
    assert result.by_process[0].fetching == 0.85
    assert result.codec_frames["heap_fetch_toast_slice"] == "fetching"
    answer = views.document_of(result).answer
    assert "Fetching TOAST chunks is 85.0%" in answer
    assert "both free, this would run at most 6.99x" in answer


def test_the_decompression_of_a_prefix_is_told_apart(tmp_path):
    result = profile(
        tmp_path,
        "main;substr;detoast_attr_slice;pglz_decompress 400\n"
        "main;substr;detoast_attr;pglz_decompress 600",
    )
    assert [(row.share, row.prefix) for row in result.callers] == [(0.6, False), (0.4, True)]


def test_fetching_is_unknown_without_callers(tmp_path):
    result = profile(tmp_path, "pglz_decompress 100\n_bt_compare 900")
    assert (result.decompression.share, result.fetching.share) == (0.1, None)


def test_narrow_frames_are_cut_and_their_samples_stay(tmp_path):
    narrow = "".join(f"main;a;f{n};g 1\nroot{n};g 1\n" for n in range(2000))
    result = profile(tmp_path, narrow + "main;a 500\nmain;a.b 500\nmain;a;wide;leaf 1000")
    assert result.stacks == {
        "[stacks too narrow to draw]": 2000,
        "main;a": 2500,
        "main;a.b": 500,
        "main;a;wide;leaf": 1000,
    }
    assert len(result.folded) == 4003


def test_the_destructors_of_a_codec_library_are_no_codec_work(tmp_path):
    result = profile(tmp_path, FOLDED + "main;exit;_dl_fini;[liblz4.so.1.9.4] 1000\n")
    assert (result.decompression.share, result.compression.share) == (0.275, 0.075)
    assert (result.doubt, result.unseen_share) == (None, 0)


@pytest.mark.parametrize(
    "leaf",
    [
        "liblz4.so.1",
        "postgres",
        "<postgres>",
        "/usr/lib/postgresql/15/bin/postgres",
        "pg_lzcompress.c:712",
        "pglz decompress",
        "pglz_decompress_datum",  # As in a build that has inlined pglz.
        "detoast_attr",
    ],
)
def test_a_frame_that_may_be_a_codec_gives_no_confident_zero(tmp_path, leaf):
    result = profile(tmp_path, f"main;ExecScan;{leaf} 700\nmain;ExecScan 300\n")
    assert result.decompression.share is None
    assert result.doubt.startswith("70% of the samples")
