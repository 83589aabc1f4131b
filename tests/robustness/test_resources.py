"""Limits on cores and memory, as containers and schedulers set them."""

import pytest

from vicinal._search import resources

V2 = "0::/slurm/job/step", "1 0 0:1 / {root} rw shared:9 - cgroup2 cgroup2 rw"
V1 = (
    "4:memory:/slurm/job\n2:cpu,cpuacct:/slurm/job\n0::/",
    "1 0 0:1 / {root}/memory rw - cgroup cgroup rw,memory\n"
    "2 0 0:2 / {root}/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct",
)
CONTAINER = "4:cpu,memory:/docker/a/b", "1 0 0:1 /docker/a {root} ro - cgroup cgroup rw,cpu,memory"
CASES = {
    "v2, on the process's own group": (
        V2,
        {"slurm/job/step/cpu.max": "250000 100000", "slurm/job/step/memory.max": "1000"},
    ),
    "v2, on a group above": (
        V2,
        {
            "slurm/job/step/cpu.max": "max 100000",
            "slurm/job/step/memory.max": "max",
            "slurm/job/cpu.max": "300000 100000",
            "slurm/job/memory.max": "2000",
            "slurm/memory.max": "1000",
            "slurm/other/memory.max": "10",
        },
    ),
    "v1": (
        V1,
        {
            "cpu,cpuacct/slurm/job/cpu.cfs_quota_us": "-1",
            "cpu,cpuacct/slurm/job/cpu.cfs_period_us": "100000",
            "cpu,cpuacct/slurm/cpu.cfs_quota_us": "300000",
            "cpu,cpuacct/slurm/cpu.cfs_period_us": "100000",
            "memory/slurm/job/memory.limit_in_bytes": "1000",
        },
    ),
    "a container that mounts only its own part": (
        CONTAINER,
        {"cpu.cfs_quota_us": "3", "cpu.cfs_period_us": "1", "b/memory.limit_in_bytes": "1000"},
    ),
}


@pytest.fixture
def machine(tmp_path, monkeypatch):
    monkeypatch.setattr(resources, "_PROCESS", tmp_path)
    monkeypatch.setattr(resources, "cpu_count", lambda: 64)
    return tmp_path


def limits():
    return resources.core_count.__wrapped__(), resources.memory_limit.__wrapped__()


@pytest.mark.parametrize("case", CASES)
def test_the_smallest_limit_on_the_way_to_the_process_applies(case, machine):
    (groups, mounts), files = CASES[case]
    (machine / "cgroup").write_text(groups)
    (machine / "mountinfo").write_text(mounts.format(root=machine / "groups"))
    for name, text in files.items():
        (machine / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (machine / "groups" / name).write_text(text + "\n")
    assert limits() == (3, 1000)


def test_with_no_control_groups_the_machine_is_the_limit(machine):
    cores, memory = limits()
    assert cores == 64 and memory > 1e8
