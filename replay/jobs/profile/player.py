"""The process that is profiled when a replay is. It gets ready, then plays on a word from stdin."""

import ctypes
import os
import sys
from pathlib import Path

import msgspec

from replay.jobs.bench import handover
from replay.jobs.bench.stages import Player
from replay.system import processes

_PR_SET_PTRACER = 0x59616D61


def main(path: Path, seconds: float) -> None:
    processes.forbid_core_files()
    # Under Yama, py-spy may attach to us only as a descendant of the process that we name.
    ctypes.CDLL(None).prctl(_PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # A user's kernel may print.
    replay = handover.load(path)
    Player(replay).play(0)
    player = Player(replay)
    print("ready", file=answers, flush=True)
    sys.stdin.readline()
    player.play(seconds)
    print(msgspec.json.encode(player.shares()).decode(), file=answers, flush=True)
    sys.stdin.readline()


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]))
