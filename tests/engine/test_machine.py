"""Limits are read from control groups laid out as the kernel shows them."""

import os

import psutil
import pytest

from mesograph.engine import machine

MB = 1 << 20
SLURM = "0::/slurm/job_7/step_0\n"
VERSION_1 = "4:memory:/job/step\n3:cpu,cpuacct:/job/step\n2:cpuset:/other\n0::/\n"


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        pytest.param(
            SLURM,
            {
                "slurm/job_7/memory.max": 100 * MB,
                "slurm/job_7/cpu.max": "100000 100000",
                "slurm/job_7/step_0/memory.max": "max",
                "slurm/job_7/step_0/cpu.max": "max 100000",
                "slurm/memory.max": 200 * MB,
                "slurm/job_8/memory.max": MB,
            },
            1,
            100 * MB,
            id="on a parent",
        ),
        pytest.param(
            "0::/\n",
            {"memory.max": 400 * MB, "memory.low": 50 * MB, "cpu.max": "250000 100000"},
            3,
            400 * MB,
            id="a reservation is no limit",
        ),
        pytest.param(
            VERSION_1,
            {
                "memory/job/memory.limit_in_bytes": 300 * MB,
                "memory/job/memory.soft_limit_in_bytes": MB,
                "memory/job/step/memory.limit_in_bytes": 2**63 - 4096,
                "cpu,cpuacct/job/cpu.cfs_quota_us": 200000,
                "cpu,cpuacct/job/cpu.cfs_period_us": 100000,
                "cpu,cpuacct/job/step/cpu.cfs_quota_us": -1,
                "cpu,cpuacct/job/step/cpu.cfs_period_us": 100000,
            },
            2,
            300 * MB,
            id="version 1",
        ),
        pytest.param(SLURM, {"memory.high": 70 * MB}, 64, 70 * MB, id="only its own group is mounted"),
        pytest.param(None, {}, 64, psutil.virtual_memory().total, id="no control groups"),
    ],
)
def test_the_least_limit_holds(tmp_path, monkeypatch, membership, files, cores, memory):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{text}\n")
    if membership:
        (tmp_path / "membership").write_text(membership)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(os, "process_cpu_count", lambda: 64)
    assert (machine.cpu_count(), machine.memory_limit()) == (cores, memory)
