"""Linux, which describes itself in /proc and /sys."""

import math
import os
import re
import sys
import threading
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from tilewise.core.system.interface import read_text
from tilewise.core.system.posix import Posix  # type: ignore[attr-defined, unused-ignore]

assert sys.platform == "linux"

_OPEN_FILES = Path("/proc/self/fd")


class Linux(Posix):
    name = "Linux"

    def cpu_model(self) -> str:
        match = re.search(r"^model name\s*: (.+)", read_text("/proc/cpuinfo"), re.MULTILINE)
        return match[1].strip() if match else ""

    def l2_size(self) -> int:
        folder = "/sys/devices/system/cpu/cpu0/cache/index2"
        size = re.match(r"([1-9][0-9]*)K", read_text(f"{folder}/size"))
        if size is None:
            return 0
        sharers = int(read_text(f"{folder}/shared_cpu_map").replace(",", "") or "1", 16).bit_count()
        return (int(size[1]) << 10) // max(sharers, 1)

    def allowed_cores(self) -> set[int]:
        return os.sched_getaffinity(0)

    def processor_quota(self) -> int:
        return cgroup_quota()

    def other_threads_run(self) -> bool:
        me = str(threading.get_native_id())
        for task in Path("/proc/self/task").glob("*"):
            try:
                state = (task / "stat").read_text().rpartition(")")[2].split()[0]
            except (OSError, IndexError):  # The thread has just ended.
                continue
            if state == "R" and task.name != me:
                return True
        return False

    def reserve(self, descriptor: int, size: int) -> None:
        os.posix_fallocate(descriptor, 0, size)

    def open_nameless(self, folder: Path, mode: int) -> int | None:
        with suppress(OSError):  # Not every file system has them.
            if _OPEN_FILES.is_dir():
                return os.open(folder, os.O_TMPFILE | os.O_RDWR, mode)
        return None

    def give_name(self, nameless: int, path: Path) -> None:
        # Python follows the link in /proc only if it gets a `src_dir_fd`, which goes unused.
        os.link(_OPEN_FILES / str(nameless), path, src_dir_fd=nameless)

    def _copy_permissions(self, descriptor: int, old: Path, status: os.stat_result) -> None:
        import shutil  # It would slow the import of tilewise.

        shutil.copystat(old, descriptor)  # type: ignore[arg-type]


def _cgroup_limits(root: str) -> Iterator[list[str]]:
    """Quota and period of this process's cgroup and of each above it, in versions 1 and 2."""
    for line in read_text(f"{root}/proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers:
            mount, names = "", ["cpu.max"]
        elif "cpu" in controllers.split(","):
            mount, names = "cpu", ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        else:
            continue
        parts = path.split("/")
        for depth in range(len(parts)):
            folder = "/".join([f"{root}/sys/fs/cgroup", mount, *parts[: depth + 1]])
            yield " ".join(read_text(f"{folder}/{name}") for name in names).split()


def cgroup_quota(root: str = "") -> int:
    quotas = [
        math.ceil(int(limit[0]) / int(limit[1]))
        for limit in _cgroup_limits(root)
        if len(limit) == 2 and limit[0].isdigit()
    ]
    return min(quotas, default=sys.maxsize)
