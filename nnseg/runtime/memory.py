"""How much memory this process can still take."""

import functools
from contextlib import suppress
from pathlib import Path
from typing import Final

_MEMBERSHIP: Final = Path("/proc/self/cgroup")
_GROUPS: Final = Path("/sys/fs/cgroup")
# By controller, for versions 2 and 1 of Linux's control groups: the limit's file, and the counters in `memory.stat` of
# the memory that cannot be given back. The page cache can.
_ACCOUNTS: Final = {
    "": ("memory.max", ("anon", "shmem")),
    "memory": ("memory.limit_in_bytes", ("total_rss", "total_shmem")),
}


def free_memory() -> int:
    """Return bytes. A container or a cluster's job is killed at its own limit, however much the machine has free."""
    import psutil

    machine = psutil.virtual_memory()
    shares = (limit - _used(group, counters) for group, limit, counters in _limited_groups(machine.total))
    return max(0, min([machine.available, *shares]))


@functools.cache
def _limited_groups(total: int) -> list[tuple[Path, int, tuple[str, ...]]]:
    limited: list[tuple[Path, int, tuple[str, ...]]] = []
    for line in _MEMBERSHIP.read_text().splitlines() if _MEMBERSHIP.exists() else ():
        _, controller, name = line.split(":", 2)
        if controller not in _ACCOUNTS:
            continue
        own, (file, counters) = Path(name.lstrip("/")), _ACCOUNTS[controller]
        for group in (_GROUPS / controller / each for each in (own, *own.parents)):
            with suppress(OSError, ValueError):  # It is not visible from here, or its limit is "max".
                if (limit := int((group / file).read_text())) < total:
                    limited.append((group, limit, counters))
    return limited


def _used(group: Path, counters: tuple[str, ...]) -> int:
    try:
        counts = dict(line.split() for line in (group / "memory.stat").read_text().splitlines())
    except OSError:
        return 0
    return sum(int(counts.get(name, 0)) for name in counters)
