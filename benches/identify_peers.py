"""A peer's model of one plant: `python identify_peers.py PEER FOLDER`. Prints its test error and its seconds."""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from records import Array, Record, warmup_of

# From all inputs and the first outputs to all outputs.
Predictor = Callable[[Array, Array], Array]


def sippy(train: Record) -> Predictor:
    """N4SID on the first 3,000 rows, at the order up to 20 whose free run fits them best."""
    from scipy.signal import dlsim
    from sippy_unipi import system_identification

    first = Record(train.inputs[:3000], train.outputs[:3000])

    def of_order(order: int) -> Predictor:
        model = system_identification(
            first.outputs.T, first.inputs.T, "N4SID", SS_fixed_order=order, SS_D_required=True
        )
        system = (model.A, model.B, model.C, model.D, 1)

        def predict(inputs: Array, known: Array) -> Array:
            forced = dlsim(system, inputs[: len(known)])[1]
            reach = np.vstack([model.C @ np.linalg.matrix_power(model.A, k) for k in range(len(known))])
            state = np.linalg.lstsq(reach, (known - forced).ravel(), rcond=1e-3)[0]
            return np.asarray(dlsim(system, inputs, x0=state)[1])

        return predict

    predictors = [of_order(order) for order in [1, 2, 3, 4, 6, 8, 12, 16, 20]]
    return min(predictors, key=lambda predict: first.nrmse(predict(first.inputs, first.outputs[:50]), 50))


def jax_sysid(train: Record) -> Predictor:
    """Six states and 16 tanh units on the first 25,000 readings: 1,000 steps of Adam, then 1,000 of L-BFGS."""
    import jax.numpy as jnp
    from jax_sysid.models import Model

    order, units, inputs, outputs = 6, 16, train.inputs.shape[1], train.outputs.shape[1]

    def network(x: Any, u: Any, linear: Any, inner: Any, outer: Any) -> Any:
        arguments = jnp.concatenate([x, u, jnp.ones(1)])
        return linear @ arguments + outer @ jnp.tanh(inner @ arguments)

    def step(x: Any, u: Any, params: Any) -> Any:
        return network(x, u, *params[:3])

    def output(x: Any, u: Any, params: Any) -> Any:
        return network(x, u, *params[3:])

    random, arguments = np.random.default_rng(0), order + inputs + 1
    shapes = [shape for rows in (order, outputs) for shape in [(rows, arguments), (units, arguments), (rows, units)]]
    weights = [0.1 * random.normal(size=shape) for shape in shapes]
    weights[0][:, :order] = 0.5 * np.eye(order)
    model = Model(order, outputs, inputs, step, output)
    model.init(params=weights)
    model.loss(rho_x0=1e-4, rho_th=1e-6)
    model.optimization(adam_epochs=1000, lbfgs_epochs=1000, iprint=-1)
    rows = 25_000 // outputs
    model.fit(train.outputs[:rows], train.inputs[:rows])

    def predict(new: Array, known: Array) -> Array:
        state = model.learn_x0(new[: len(known)], known, RTS_epochs=3, verbosity=False)
        return np.asarray(model.predict(state, new)[0])

    return predict


PEERS = {"SIPPY": sippy, "jax-sysid": jax_sysid}


def standardized(record: Record, like: Record) -> Record:
    pairs = [(record.inputs, like.inputs), (record.outputs, like.outputs)]
    return Record(*((values - usual.mean(axis=0)) / usual.std(axis=0) for values, usual in pairs))


def main(peer: str, plant: Path) -> None:
    # JAX has no setting for one thread.
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    __import__({"SIPPY": "sippy_unipi", "jax-sysid": "jax_sysid.models"}[peer])
    train = Record.read(plant / "train.csv")
    test = standardized(Record.read(plant / "test.csv"), train)
    began = time.process_time()
    predict = PEERS[peer](standardized(train, train))
    seconds = time.process_time() - began
    warmup = warmup_of(plant)
    print("\n", test.nrmse(predict(test.inputs, test.outputs[:warmup]), warmup), seconds)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
