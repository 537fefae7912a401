"""Whether other work competed with a timing process."""

import os
import time

import psutil

_MOST_TIME_OFF_CORE = 0.2
_MOST_OTHER_CORES_BUSY = 0.5


def _busy_seconds() -> float:
    """Of all cores since the boot, including what a hypervisor gave to other guests."""
    times = psutil.cpu_times()
    return float(times.user + times.nice + times.system + times.irq + times.softirq + times.steal)


class LoadGauge:
    """Watches from the moment that it is made."""

    def __init__(self) -> None:
        self._clock, self._own, self._all = time.monotonic(), time.process_time(), _busy_seconds()

    def was_disturbed(self) -> bool:
        """This process waited for its core, or most others were busy and so shared its caches."""
        elapsed, own = time.monotonic() - self._clock, time.process_time() - self._own
        others = _busy_seconds() - self._all - own
        other_cores = max((os.cpu_count() or 1) - 1, 1)
        return (
            1 - own / elapsed > _MOST_TIME_OFF_CORE
            or others / elapsed / other_cores > _MOST_OTHER_CORES_BUSY
        )
