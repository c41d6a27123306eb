"""Estimate the size of objects, and check the available memory before a large allocation."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

lazy import psutil

from tillwise.errors import InputError

_MAX_UNCHECKED_BYTES = 1 << 27
_CGROUP_MEMBERSHIP_PATH = Path("/proc/self/cgroup")
_CGROUP_ROOT = Path("/sys/fs/cgroup")


class _CgroupLayout(NamedTuple):
    """The file names of one version of the cgroup memory controller."""

    controller: str
    """Its name in /proc/self/cgroup, and its subdirectory of `_CGROUP_ROOT`."""
    limit_file: str
    usage_file: str
    reclaimable_fields: tuple[str, ...]
    """The fields of memory.stat that count as usage, but that the kernel frees on demand."""


_CGROUP_V1 = _CgroupLayout(
    "memory",
    "memory.limit_in_bytes",
    "memory.usage_in_bytes",
    ("total_active_file", "total_inactive_file"),
)
_CGROUP_V2 = _CgroupLayout(
    "", "memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")
)


def require_memory(n_bytes: float, description: str, hint: str) -> None:
    """Raise `InputError` if `n_bytes` exceeds the available memory.

    The message starts with `description`, which names the allocation, and ends with `hint`.
    """
    if n_bytes > _MAX_UNCHECKED_BYTES and n_bytes > (available_bytes := _get_available_bytes()):
        raise InputError(
            f"{description} would need {n_bytes / 1e9:,.1f} GB of memory, and "
            f"{available_bytes / 1e9:,.1f} GB is free. {hint}"
        )


def estimate_size(value: Any) -> int:
    """Return the total size in bytes of the arrays and data frames reachable from `value`."""
    visited_ids: set[int] = set()
    stack = [value]
    n_bytes = 0
    while stack:
        item = stack.pop()
        if id(item) in visited_ids:
            continue
        visited_ids.add(id(item))
        module_name = type(item).__module__
        if isinstance(item, list | tuple):
            stack += item
        elif module_name.startswith(("tillwise.", "scipy.")):
            stack += getattr(item, "__dict__", {}).values()
        elif module_name.startswith("polars."):
            n_bytes += item.estimated_size()
        elif module_name == "numpy":
            n_bytes += getattr(item, "nbytes", 0)
    return n_bytes


def _get_available_bytes() -> int:
    """Return the bytes that the machine, the process limits and the cgroups all still allow."""
    system_bytes = int(psutil.virtual_memory().available)
    return max(0, min([system_bytes, *_iter_rlimit_free_bytes(), *_iter_cgroup_free_bytes()]))


def _iter_rlimit_free_bytes() -> Iterator[int]:
    """Yield the unused bytes of RLIMIT_AS and RLIMIT_DATA, where they are set."""
    process = psutil.Process()
    if not hasattr(process, "rlimit"):
        return
    usage = process.memory_info()
    for resource, used_bytes in (psutil.RLIMIT_AS, usage.vms), (psutil.RLIMIT_DATA, usage.data):
        soft_limit, _ = process.rlimit(resource)
        if soft_limit != psutil.RLIM_INFINITY:
            yield soft_limit - used_bytes


def _iter_cgroup_free_bytes() -> Iterator[int]:
    """Yield the unused bytes of each limit on this process's cgroup and on its ancestors."""
    try:
        memberships = _CGROUP_MEMBERSHIP_PATH.read_text("utf-8", "surrogateescape").splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        cgroup = PurePosixPath(path.lstrip("/"))
        for layout in _CGROUP_V1, _CGROUP_V2:
            if layout.controller not in controllers.split(","):
                continue
            for ancestor in cgroup, *cgroup.parents:
                # A container mounts only its own cgroup, as the root. No limit is written "max".
                with suppress(OSError, ValueError):
                    directory = _CGROUP_ROOT / layout.controller / ancestor
                    yield _read_cgroup_free_bytes(directory, layout)


def _read_cgroup_free_bytes(directory: Path, layout: _CgroupLayout) -> int:
    limit = int((directory / layout.limit_file).read_bytes())
    usage = int((directory / layout.usage_file).read_bytes())
    # Some sandboxes have no memory.stat.
    with suppress(FileNotFoundError):
        fields = map(str.split, (directory / "memory.stat").read_text("ascii").splitlines())
        usage -= sum(int(value) for name, value in fields if name in layout.reclaimable_fields)
    return limit - max(usage, 0)
