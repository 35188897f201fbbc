"""Kills, flipped bytes, a full disk and concurrent runs: `FAULTS=500 pytest tests/python/faults.py`.

Each is followed by a plain run, which must give an undisturbed run's bytes. The full disk is a tmpfs, so it needs root.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import time

import pytest
from conftest import ROOT

COUNT = int(os.environ.get("FAULTS", "40"))
STUDY = ["run", ROOT / "manifests/data-quality/budget.yaml", "--out=out", "--json"]
# Two variants, so that old and new results differ.
VARIANTS = [[*STUDY, "--set=sweep.seed=[0]", f"--set=sweep.budget=[8, {budget}]"] for budget in [12, 20]]


def clear(project, *names):
    for name in names:
        shutil.rmtree(project.folder / name, ignore_errors=True)


@pytest.fixture
def undisturbed(project):
    return [(project(*variant), project.tables())[1] for variant in VARIANTS]


def assert_whole(project, undisturbed):
    assert project.tables() in undisturbed
    subprocess.run(["b3sum", "--check", "--quiet", "B3SUMS"], cwd=project.folder / "out", check=True)


def test_kills(project, undisturbed):
    chance, killed = random.Random(1), 0
    clear(project, "cache")
    began = time.perf_counter()
    project(*VARIANTS[0])
    duration = time.perf_counter() - began
    while killed < COUNT:
        clear(project, "cache")
        which = 1 - undisturbed.index(project.tables())
        process = project.start(*VARIANTS[which])
        time.sleep(chance.uniform(0, 1.1 * duration))
        process.send_signal(chance.choice([signal.SIGKILL] * 3 + [signal.SIGINT]))
        process.communicate()
        killed += process.returncode != 0
        assert_whole(project, undisturbed)
        kept = json.loads(project("cache", "check", "--json"))["entries"] if (project.folder / "cache").exists() else 0
        assert json.loads(project(*VARIANTS[which]))["cached"] >= kept
        assert project.tables() == undisturbed[which]
        assert sorted(os.listdir(project.folder)) == ["cache", "out"]


def test_an_interrupt_keeps_all_finished_nodes(project):
    process = project.start(*STUDY, "--set=sweep.seed={range: 300}", "--jobs=1")
    while not list(project.folder.glob("cache/packs/*.pack")):
        time.sleep(0.05)
    published = json.loads(project("cache", "stats", "--json"))["entries"]
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert "finished nodes are kept" in process.communicate()[0]
    assert json.loads(project("cache", "check", "--json"))["entries"] > published


def test_flipped_bytes(project, undisturbed):
    chance = random.Random(2)
    for _ in range(COUNT):
        in_cache = chance.random() < 0.7
        path = chance.choice(sorted(project.folder.glob("cache/packs/*.pack" if in_cache else "out/*")))
        content = bytearray(path.read_bytes())
        content[chance.randrange(len(content))] ^= chance.randrange(1, 256)
        path.write_bytes(content)
        project(*(["cache", "check"] if in_cache else ["verify", "out", "--cache=cache"]), code=1)
        # Without the old results, a run must read the stored models and data too.
        clear(project, *["out"] * in_cache)
        project(*VARIANTS[1])
        assert project.tables() == undisturbed[1]
        assert_whole(project, undisturbed)
        project("cache", "gc")
        project("cache", "check")
    project("verify", "out", "--cache=cache")


def test_a_full_disk(project, undisturbed):
    disk, failures = project.folder / "disk", 0
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    try:
        project.folder = disk
        for kilobytes in range(0, 2400, max(4, 2400 // COUNT)):
            project(*VARIANTS[0])
            clear(project, "cache")
            (disk / "filler").write_bytes(bytes(shutil.disk_usage(disk).free - 1024 * kilobytes))
            process = project.start(*VARIANTS[1])
            output = process.communicate()[0]
            assert process.returncode == 0 or "No space left" in output, output
            failures += process.returncode != 0
            assert_whole(project, undisturbed)
            (disk / "filler").unlink()
            project(*VARIANTS[1])
            assert project.tables() == undisturbed[1]
            project("cache", "check")
        print(f"{failures} runs met a full disk")
        assert failures > 5
    finally:
        subprocess.run(["umount", disk], check=True)


def test_concurrent_runs(project, undisturbed):
    for _ in range(max(2, COUNT // 20)):
        clear(project, "cache/packs")
        runs = [project.start(*VARIANTS[i % 2]) for i in range(8)]
        while any(run.poll() is None for run in runs):
            project("cache", "gc", "--max-size=600kB")
        assert [run.returncode for run in runs] == [0] * 8, [run.communicate()[0][-300:] for run in runs]
        assert_whole(project, undisturbed)
        project("verify", "out", "--cache=cache")
