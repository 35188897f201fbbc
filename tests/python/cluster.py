"""A real Slurm of two nodes on loopback: `pytest tests/python/cluster.py`, as root, with Slurm and munge installed."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest
from conftest import BINARY, ROOT, Project

CONFIGURATION = """ClusterName=local
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=16817
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.sock
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MailProg=/bin/true
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16818 CPUs=1
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=16819 CPUs=1
PartitionName=main Nodes=n[1-2] Default=YES State=UP
"""
STUDY = ["run", ROOT / "manifests/data-quality/budget.yaml", "--json"]
SLOW = ["run", ROOT / "manifests/data-quality/baselines.yaml", "--json", "--set=sweep.seed={range: 8}"]
ON_SLURM = ["--out=out", "--executor=slurm"]


def ask(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.split()


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture(scope="module", autouse=True)
def slurm():
    assert socket.gethostbyname(socket.gethostname()).startswith("127."), "the daemons bind to this host's address"
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        for name in ["state", "spool-n1", "spool-n2"]:
            Path(folder, name).mkdir()
        os.environ["SLURM_CONF"] = f"{folder}/slurm.conf"
        Path(folder, "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
        subprocess.run(["mungekey", "-c", "-k", f"{folder}/munge.key"], check=True)
        files = {"key-file": "key", "socket": "sock", "pid-file": "pid", "seed-file": "seed"}
        daemons = [subprocess.Popen(["munged", "-F", *(f"--{k}={folder}/munge.{v}" for k, v in files.items())])]
        try:
            wait_for(Path(folder, "munge.sock").exists)
            commands = ["slurmctld -D", "slurmd -D -N n1", "slurmd -D -N n2"]
            daemons += [subprocess.Popen(command.split()) for command in commands]
            wait_for(lambda: ask("sinfo", "-hN", "-o%t") == ["idle", "idle"])
            yield
        finally:
            for daemon in reversed(daemons):
                daemon.terminate()
                daemon.wait()


@pytest.fixture
def project(tmp_path):
    folder = tmp_path / """it's a "folder" $(exit 9) 100%j"""
    folder.mkdir()
    return Project(folder)


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("local"))
    project(*SLOW, "--out=out")
    return project.tables()


def busy(project):
    """A task that is running, once some work has been stored."""
    wait_for(lambda: list(project.folder.glob("cache/packs/*.pack")))
    return wait_for(lambda: ask("squeue", "-hr", "-tR", "-o%i"))[0]


def test_the_750_cases_give_a_local_run_s_bytes(project):
    counts = json.loads(project(*STUDY, "--out=local", "--cache=local-cache"))
    (project.folder / "slurm.yaml").write_text("{partition: main, time: '10', shards: 2, array_size: 3}")
    assert json.loads(project(*STUDY, *ON_SLURM, "--settings=slurm.yaml", "--shards=4"))["failed"] == 0
    assert project.tables() == project.tables("local")
    provenance = project.rows("provenance")
    assert {row["host"] for row in provenance} == {"n1", "n2"} and all(row["job"] for row in provenance)
    project("verify", "out")
    assert json.loads(project(*STUDY, *ON_SLURM, "--time=20"))["cached"] == counts["nodes"]


def test_a_cancelled_task_loses_nothing(project, local):
    run = project.start(*SLOW, *ON_SLURM, "--shards=2")
    subprocess.run(["scancel", busy(project)], check=True)
    assert "go out again" in run.communicate()[0]
    assert (run.returncode, project.tables()) == (0, local)


def test_an_interrupt_cancels_the_jobs(project):
    run = project.start(*SLOW, *ON_SLURM, "--shards=4")
    busy(project)
    run.send_signal(signal.SIGINT)
    run.communicate()
    assert (run.returncode, ask("squeue", "-hr", "-tPD,R")) == (130, [])
    wait_for(lambda: not ask("squeue", "-h"))


def test_a_run_takes_over_from_one_that_died(project, local):
    run = project.start(*SLOW, *ON_SLURM, "--shards=2")
    job = busy(project).split("_")[0]
    run.kill()
    run.communicate()
    project(*SLOW, *ON_SLURM, "--shards=2")
    assert project.tables() == local
    assert {row["job"].split("_")[0] for row in project.rows("provenance") if row["stage"] == "train"} == {job}


def test_failures_carry_their_cause(project):
    quick = ["run", ROOT / "manifests/quickstart.yaml", *ON_SLURM, "--shards=1"]
    assert "invalid partition specified: nowhere" in project(*quick, "--partition=nowhere", code=1)
    # A worker for which the cache is not mounted.
    worker = project.folder / "worker"
    worker.write_text(f'#!/bin/sh\nexec "{BINARY}" shard run /not/mounted "$4"\n')
    worker.chmod(0o755)
    output = project(*quick, f"--worker={worker}", "--retries=1", code=1)
    assert "is FAILED (reason: NonZeroExitCode)" in output and "tried 2 time(s)" in output and "cannot reach" in output
    assert "the simulation diverged" in project(*quick, "--set=stages.test.dt=50", code=1)


def test_the_overhead_of_a_task(project):
    stage = "{kind: simulate, system: duffing, steps: 1, seed: $seed}"
    (project.folder / "tiny.yaml").write_text(f"version: 1\nsweep: {{seed: {{range: 20}}}}\nstages: {{data: {stage}}}")
    began = time.perf_counter()
    project("run", "tiny.yaml", *ON_SLURM, "--shards=20")
    print(f"20 empty tasks on 2 nodes: {time.perf_counter() - began:.1f} s")
    assert len({row["job"] for row in project.rows("provenance")}) == 20
