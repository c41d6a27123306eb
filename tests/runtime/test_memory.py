"""The memory check under process and cgroup limits."""

import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest

from tillwise.runtime import memory

V1_FILES = {
    "memory.limit_in_bytes": "1000\n",
    "memory.usage_in_bytes": "900\n",
    "memory.stat": "active_file 1\nshmem 50\ntotal_active_file 100\ntotal_inactive_file 200\n",
}
V2_FILES = {
    "memory.max": "1000\n",
    "memory.current": "900\n",
    "memory.stat": "file 350\nshmem 50\nactive_file 100\ninactive_file 200\n",
}
SYSTEM_BYTES = 5000


@pytest.mark.parametrize(
    ("membership", "directories", "expected"),
    [
        ("0::/", {"": V2_FILES}, 400),
        ("0::/a/b", {"a": V2_FILES, "a/b": V2_FILES | {"memory.max": "max\n"}}, 400),
        ("0::/a/b", {"a": V2_FILES, "a/b": V2_FILES | {"memory.max": "700\n"}}, 100),
        ("0::/a", {"other": V2_FILES}, SYSTEM_BYTES),
        ("0::/", {"": {"memory.max": "1000", "memory.current": "1100"}}, 0),
        ("4:memory:/a\n1:cpu:/\n0::/", {"memory/a": V1_FILES}, 400),
        ("4:memory:/docker/container", {"memory": V1_FILES}, 400),
        ("4:memory:/", {"memory": V1_FILES | {"memory.limit_in_bytes": f"{2**63}"}}, SYSTEM_BYTES),
        (None, {}, SYSTEM_BYTES),
    ],
)
def test_available_bytes_respect_cgroups(tmp_path, monkeypatch, membership, directories, expected):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=SYSTEM_BYTES))
    monkeypatch.setattr(memory, "_CGROUP_ROOT", tmp_path)
    monkeypatch.setattr(memory, "_CGROUP_MEMBERSHIP_PATH", tmp_path / "cgroup")
    if membership:
        (tmp_path / "cgroup").write_text(membership)
    for directory, files in directories.items():
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        for name, content in files.items():
            (tmp_path / directory / name).write_text(content)
    assert memory._get_available_bytes() == expected


RLIMIT_SCRIPT = """
import psutil, resource, sys
from tillwise import InputError
from tillwise.runtime.memory import require_memory
limit = getattr(psutil.Process().memory_info(), sys.argv[2]) + 300_000_000
resource.setrlimit(getattr(resource, sys.argv[1]), (limit, limit))
require_memory(2e8, "The vector", "")
try:
    require_memory(4e8, "The matrix", "")
except InputError as error:
    print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces both limits.")
@pytest.mark.parametrize("arguments", [("RLIMIT_AS", "vms"), ("RLIMIT_DATA", "data")])
def test_allocation_above_process_limit_raises_input_error(arguments):
    stdout = subprocess.check_output([sys.executable, "-c", RLIMIT_SCRIPT, *arguments], text=True)
    assert stdout.startswith("The matrix would need 0.4 GB of memory, and 0.3 GB is free.")
