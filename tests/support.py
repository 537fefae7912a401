"""Helpers that many tests share."""

import contextlib
import json
import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

import psutil

from replay.cyext import loop
from replay.system import cpu

ROOT = Path(__file__).parent.parent
SEGMENT = ROOT / "traces" / "trace.wal"
TRACE = ROOT / "traces" / "pgbench.trace"
REPLAY = [sys.executable, "-P", "-m", "replay"]
PAGE = 8192


def cli(*arguments, status=0, **options):
    done = subprocess.run(
        [*REPLAY, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def cli_json(command, *arguments, **options):
    return json.loads(cli(command, "--json", *arguments, **options).stdout)


def page_commands(page):
    """The lines of a manual's page that follow a prompt."""
    return re.findall(r"^\$ (.*)", page.read_text(), re.MULTILINE)


def totals(scan):
    """What must not depend on how an input is named or packed."""
    keys = ("records", "first_lsn", "last_lsn", "images", "by_method", "record_bytes")
    return {key: scan["wal"][key] for key in keys}, scan["datums"], scan["digest"]


def survivors(processes):
    """Those that still run after a moment. An orphan may stay a zombie where init does not reap."""
    alive = psutil.wait_procs(processes, 3)[1]
    return [p for p in alive if p.is_running() and p.status() != psutil.STATUS_ZOMBIE]


def flipped(data, at):
    return data[:at] + bytes([data[at] ^ 0x10]) + data[at + 1 :]


def records_in_page(wal, page):
    """The offsets and lengths of the records that lie wholly in one page of a segment."""
    start = page * PAGE
    flags, owed = struct.unpack_from("<2xH12xI", wal, start)
    at = start + (40 if flags & 2 else 24) + (owed + 7) // 8 * 8 * (flags & 1)
    while at + 24 <= start + PAGE:
        (length,) = struct.unpack_from("<I", wal, at)
        if not 24 <= length <= start + PAGE - at:
            return
        yield at, length
        at += (length + 7) // 8 * 8


def repair_checksum(wal, at, length):
    checked = bytes(wal[at + 24 : at + length] + wal[at : at + 20])
    struct.pack_into("<I", wal, at + 20, loop.checksum(cpu.crc32c(), checked))


@contextlib.contextmanager
def chromium():
    from selenium import webdriver

    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium") or shutil.which("chromium-browser")
    quiet = ("gpu", "quic", "background-networking", "component-update", "sync")
    flags = ["--headless", "--no-first-run", "--window-size=1300,1000"]
    flags += [f"--disable-{name}" for name in quiet]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    for flag in flags:
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    driver_path = shutil.which("chromedriver")
    assert driver_path, "chromedriver is missing"
    with webdriver.Chrome(options, webdriver.ChromeService(driver_path)) as driver:
        yield driver
