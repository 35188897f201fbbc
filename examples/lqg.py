"""From a log of two water tanks to an LQG loop around them: `python examples/lqg.py`.

It needs koopflow, pandas and control. The controller knows the tanks only through their log.
"""

import control
import koopflow
import numpy as np
import pandas as pd

DT = 2.0
PUMP_LIMITS = (0.0, 100.0)


class Tanks:
    """The true plant. A pump fills one tank, which drains into another, whose level is measured in cm."""

    def __init__(self, seed: int) -> None:
        self.levels = np.array([25.0, 25.0])
        self.leak = 0.0
        self._random = np.random.default_rng(seed)

    def measure(self) -> float:
        return float(self.levels[1] + self._random.normal(0, 0.1))

    def step(self, pump: float) -> None:
        for _ in range(10):
            upper, lower = 0.25 * np.sqrt(self.levels)
            rates = np.array([0.025 * pump - upper, upper - lower - self.leak])
            self.levels = np.maximum(self.levels + rates * DT / 10, 0)


def record() -> pd.DataFrame:
    """An experiment: the pump holds random settings."""
    tanks = Tanks(seed=0)
    pump = np.random.default_rng(1).uniform(30, 70, 120).repeat(20)
    level = []
    for setting in pump:
        level.append(tanks.measure())
        tanks.step(setting)
    return pd.DataFrame({"pump": pump, "level": level})


def regulate(model: koopflow.Model, tanks: Tanks, targets: list[float]) -> pd.DataFrame:
    """LQG with integral action. The state and the signals are deviations from the operating point."""
    linear = model.linearization()
    weights = np.diag(np.r_[np.zeros(len(linear.a)), 0.01])
    weights[:-1, :-1] = linear.c.T @ linear.c
    gain, _, _ = control.dlqr(model.to_control(), weights, 0.02, integral_action=linear.c)

    state = np.zeros(len(linear.a))
    integral = 0.0
    rows = []
    for target in targets:
        wanted = linear.operating_inputs - gain @ np.r_[state, integral]
        pump = np.clip(wanted, *PUMP_LIMITS)
        level = tanks.measure()
        rows.append({"target": target, "level": tanks.levels[1], "pump": pump[0]})
        tanks.step(pump[0])

        change = pump - linear.operating_inputs
        innovation = level - linear.operating_outputs - linear.c @ state - linear.d @ change
        state = linear.a @ state + linear.b @ change + linear.kalman_gain @ innovation
        # The integral rests while the pump is at a limit.
        if pump == wanted:
            integral += level - target
    return pd.DataFrame(rows)


def main() -> pd.DataFrame:
    log = record()
    model = koopflow.identify(log[:1800], inputs=["pump"], states=["level"], dt=DT, effort="quick")
    print(model)
    print(model.diagnose(log[1800:]))

    # The loop also meets a leak that the log never showed.
    tanks = Tanks(seed=2)
    tanks.leak = 0.1
    loop = regulate(model, tanks, [30.0] * 200 + [20.0] * 200)
    print(loop[24::25].round(2))
    return loop


if __name__ == "__main__":
    main()
