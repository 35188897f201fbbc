"""A model's equations as CasADi functions."""

import operator
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from ._arrays import Array


@dataclass(frozen=True)
class CasadiModel:
    """Functions of the model's own state `x` and its inputs `u`, disturbances last, in the log's units."""

    #: `step(x, u)` is the next state.
    step: Any
    #: `output(x, u)` is the outputs at this step.
    output: Any
    #: `corrected_step(x, u, y)` is the next state through the observer, which takes the measured `y` in.
    corrected_step: Any
    #: The state at the operating point.
    initial_state: Array


def of_equations(equations: Mapping[str, Any], inputs: int, outputs: int) -> CasadiModel:
    casadi = import_module("casadi")
    initial_state = np.array(equations["initial_state"])
    x = casadi.SX.sym("x", len(initial_state))
    u = casadi.SX.sym("u", inputs)
    y = casadi.SX.sym("y", outputs)
    arguments = {"state": x, "inputs": u, "measured": y, "present": casadi.SX.ones(outputs)}

    def function(name: str, reads: dict[str, Any], gives: str) -> Any:
        value = casadi.densify(_evaluate(casadi, equations[name]["operations"], arguments))
        return casadi.Function(name, list(reads.values()), [value], list(reads), [gives])

    return CasadiModel(
        step=function("step", {"x": x, "u": u}, "x_next"),
        output=function("output", {"x": x, "u": u}, "y"),
        corrected_step=function("corrected_step", {"x": x, "u": u, "y": y}, "x_next"),
        initial_state=initial_state,
    )


def _evaluate(casadi: Any, operations: list[dict[str, Any]], arguments: Mapping[str, Any]) -> Any:
    """Runs a graph of numerics/model/equations/graph.rs on symbols."""
    functions = _functions(casadi)
    terms: list[Any] = []
    for operation in operations:
        match operation:
            case {"argument": name}:
                term = arguments[name]
            case {"constant": values}:
                term = casadi.SX(casadi.DM(values))
            case {"pick": [source, positions]}:
                term = terms[source][positions, 0]
            case {"join": parts}:
                term = casadi.vertcat(*(terms[part] for part in parts))
            case {"product": [matrix, source]}:
                term = casadi.mtimes(casadi.DM(matrix), terms[source])
            case {"distances": {"centers": centers, "weights": weights, "point": point}}:
                offsets = casadi.repmat(terms[point].T, len(centers), 1) - casadi.DM(centers)
                term = casadi.mtimes(offsets**2, casadi.DM(weights))
            case {"call": [name, operands]}:
                function = functions.get(name) or getattr(casadi, name)
                term = function(*(terms[operand] for operand in operands))
            case _:
                raise NotImplementedError(f"the operation {list(operation)}")
        terms.append(term)
    return terms[-1]


def _functions(casadi: Any) -> dict[str, Callable[..., Any]]:
    """Those of the expression language that CasADi lacks, or calls otherwise."""
    return {
        "+": operator.add,
        "-": operator.sub,
        "*": operator.mul,
        "/": operator.truediv,
        "^": operator.pow,
        "+*": lambda a, b, c: a + b * c,
        "neg": operator.neg,
        "<": operator.lt,
        "<=": operator.le,
        ">": operator.gt,
        ">=": operator.ge,
        "==": operator.eq,
        "!=": operator.ne,
        "&&": casadi.logic_and,
        "||": casadi.logic_or,
        "if": casadi.if_else,
        "clip": lambda a, low, high: casadi.if_else(a < low, low, casadi.fmin(a, high)),
        "min": casadi.fmin,
        "max": casadi.fmax,
        "mod": lambda a, b: a - b * casadi.floor(a / b),
        "abs": casadi.fabs,
        "round": lambda a: casadi.sign(a) * casadi.floor(casadi.fabs(a) + 0.5),
    }
