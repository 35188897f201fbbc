"""Tests of the release binary against other tools: `pytest tests/python`."""

import os
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import yaml

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("KOOPFLOW", ROOT / "target/release/koopflow")).resolve()
sys.path.insert(0, str(ROOT / "tests/reference"))


class Project:
    def __init__(self, folder):
        self.folder = folder

    def start(self, *arguments, **options):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        return subprocess.Popen([BINARY, *map(str, arguments)], cwd=self.folder, **pipes | options)

    def __call__(self, *arguments, code=0, **options):
        process = self.start(*arguments, **options)
        output = process.communicate()[0]
        assert process.returncode == code, output
        return output

    def run(self, **stages):
        (self.folder / "study.yaml").write_text(yaml.safe_dump({"version": 1, "stages": stages}))
        return self("run", "study.yaml", "--out=out")

    def rows(self, stage, results="out"):
        return pq.read_table(self.folder / results / f"{stage}.parquet").to_pylist()

    def tables(self, results="out"):
        files = (self.folder / results).glob("*.parquet")
        return {file.name: file.read_bytes() for file in files if file.stem != "provenance"}


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)
