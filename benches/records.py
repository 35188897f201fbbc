"""Records of inputs `u1`, ... and outputs `y1`, ..., and how a prediction of one is scored."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Record:
    inputs: Array
    outputs: Array

    @staticmethod
    def read(path: Path) -> "Record":
        table = np.genfromtxt(path, delimiter=",", names=True)
        names = table.dtype.names or ()
        return Record(*(np.column_stack([table[name] for name in names if name[0] == letter]) for letter in "uy"))

    def names(self, letter: str) -> list[str]:
        columns = self.inputs if letter == "u" else self.outputs
        return [f"{letter}{j + 1}" for j in range(columns.shape[1])]

    def write(self, path: Path) -> None:
        header = ",".join(self.names("u") + self.names("y"))
        np.savetxt(path, np.hstack([self.inputs, self.outputs]), "%.12g", ",", header=header, comments="")

    def nrmse(self, predicted: Array, warmup: int) -> float:
        measured = self.outputs[warmup:]
        ratios = (predicted[warmup:] - measured) / measured.std(axis=0)
        return float(np.nan_to_num(np.sqrt(np.mean(ratios**2)), nan=np.inf))


def warmup_of(plant: Path) -> int:
    """The test rows whose outputs a model may see: 50, unless `plants.json` beside the folder says."""
    index = plant.parent / "plants.json"
    return int(json.loads(index.read_text())[plant.name]["warmup"]) if index.exists() else 50
