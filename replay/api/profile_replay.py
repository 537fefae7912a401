"""The profile of a replay. It stands apart, since only it needs NumPy and the kernels."""

from replay.api.profile import savable
from replay.jobs.profile import replayed

profile_replay = savable(replayed.profile_replay)
