"""The other tools' side of each comparison: `python peers.py NAME FILE [DEGREE]`.

The last line printed is the time in seconds, with imports left out.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from itertools import combinations_with_replacement

import numpy as np
from numpy.typing import NDArray

# A peer that takes longer is stopped, and counted as this many seconds.
PATIENCE = 90
Array = NDArray[np.float64]
Work = Callable[[], object]


def read(path: str) -> tuple[Array, int]:
    """Rows of episode, states and inputs, and the number of inputs."""
    import pyarrow.parquet as pq

    table = pq.read_table(path, use_threads=False)
    inputs = sum(name.startswith("u") for name in table.column_names)
    return np.column_stack([column.to_numpy() for column in table.columns]), inputs


def pykoop_fit(path: str, degree: int) -> Work:
    import pykoop

    def work() -> object:
        rows, inputs = read(path)
        # Only the states are lifted, as in koopflow.
        lifting = pykoop.SplitPipeline(lifting_functions_state=[("poly", pykoop.PolynomialLiftingFn(order=degree))])
        pipeline = pykoop.KoopmanPipeline(lifting_functions=[("split", lifting)], regressor=pykoop.Edmd())
        return pipeline.fit(rows, n_inputs=inputs, episode_feature=True)

    return work


def pykoop_rollout(path: str, degree: int, relift: bool) -> Work:
    model, (rows, _) = pykoop_fit(path, degree)(), read(path)
    return lambda: model.predict_trajectory(rows, relift_state=relift)  # type: ignore[attr-defined]


def scikit_learn(path: str, degree: int) -> Work:
    from sklearn.linear_model import Ridge
    from sklearn.preprocessing import PolynomialFeatures

    def work() -> object:
        rows, inputs = read(path)
        same = rows[1:, 0] == rows[:-1, 0]
        lifted = PolynomialFeatures(degree, include_bias=False).fit_transform(rows[:, 1:-inputs])
        regressors = np.hstack([lifted[:-1][same], rows[:-1, -inputs:][same]])
        return Ridge(alpha=1e-8, solver="cholesky", copy_X=False).fit(regressors, lifted[1:][same])

    return work


def polars_numpy(path: str, degree: int) -> Work:
    import polars as pl

    def work() -> object:
        episode, *states, u = (column.to_numpy() for column in pl.read_csv(path))
        terms = [t for d in range(1, degree + 1) for t in combinations_with_replacement(range(len(states)), d)]
        count, chunk = len(terms), 4096
        gram, cross = np.zeros((count + 2, count + 2)), np.zeros((count + 2, count))
        buffer = np.ones((count + 2, chunk + 1))
        for at in range(0, len(u) - 1, chunk):
            span = slice(at, at + chunk + 1)
            block = buffer[:, : len(u[span])]
            block[: len(states)], block[count] = [state[span] for state in states], u[span]
            for i, term in list(enumerate(terms))[len(states) :]:
                np.multiply(block[terms.index(term[:-1])], block[term[-1]], out=block[i])
            now, seams = block[:, :-1], np.flatnonzero(np.diff(episode[span]))
            gram += now @ now.T - block[:, seams] @ block[:, seams].T
            cross += now @ block[:count, 1:].T - block[:, seams] @ block[:count, seams + 1].T
        return np.linalg.solve(gram, cross)

    return work


def matmul(_: str, size: int) -> Work:
    a, b, out = np.random.default_rng(0).normal(size=(3, size, size))
    np.matmul(a, b, out=out)
    return lambda: np.matmul(a, b, out=out)


def scipy_fourier(path: str, count: int) -> Work:
    """One episode to the least eigenvalues, the weakest direction, the model and its eigenvalues."""
    from scipy import linalg

    def work() -> object:
        rows, inputs = read(path)
        x, u = rows[:, 1:-inputs], rows[:-1, -inputs:]
        random, z = np.random.default_rng(0), (x - x.mean(axis=0)) / x.std(axis=0)
        angles = z @ random.normal(size=(x.shape[1], count)) + random.uniform(0, 2 * np.pi, count)
        features = np.hstack([x, np.cos(angles, out=angles)])
        regressors, size = np.hstack([features[:-1], u]), features.shape[1]
        regressors -= regressors.mean(axis=0)
        gram, cross = regressors.T @ regressors, regressors.T @ features[1:]
        scale = np.sqrt(np.diag(gram))
        gram /= np.outer(scale, scale)
        c_lift = linalg.eigvalsh(gram[:size, :size], subset_by_index=[0, 0])
        weakest = linalg.eigh(gram, subset_by_index=[0, 0])
        gains = linalg.cho_solve(linalg.cho_factor(gram), cross / scale[:, None]) / scale[:, None]
        return c_lift, weakest, linalg.eigvalsh(gram), linalg.eigvals(gains[:size])

    return work


PEERS: dict[str, Callable[[str, int], Work]] = {
    "pykoop": pykoop_fit,
    "pykoop-relift": lambda path, degree: pykoop_rollout(path, degree, relift=True),
    "pykoop-lifted": lambda path, degree: pykoop_rollout(path, degree, relift=False),
    "scikit-learn": scikit_learn,
    "polars": polars_numpy,
    "scipy-fourier": scipy_fourier,
    "matmul": matmul,
}


def give_up(*_: object) -> None:
    print(PATIENCE, flush=True)
    os._exit(0)


if __name__ == "__main__":
    timed = PEERS[sys.argv[1]](sys.argv[2], int(sys.argv[3]))
    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(PATIENCE)
    clock = time.process_time if os.environ.get("CLOCK") == "cpu" else time.perf_counter
    began = clock()
    timed()
    print(clock() - began)
