# Forecasts of three Gymnasium tasks under fixed policies.
# From "Prediction Limits and Koopman Closure of Geometry-Induced Soft State Abstractions".
version: 1
sweep:
  task:
    - {name: cart-pole, steps: 250, classes: 20, omega: 1}
    - {name: mountain-car, steps: 200, classes: 100, omega: 1}
    - {name: acrobot, steps: 500, classes: 150, omega: 0.5}
  seed: {range: 3}
stages:
  train: {kind: simulate, system: $task.name, steps: $task.steps, episodes: 40, seed: [train, $seed]}
  test: {kind: simulate, system: $task.name, steps: $task.steps, episodes: 10, seed: [test, $seed]}
  features:
    kind: lift
    data: train
    dictionary: {kind: kahm, classes: $task.classes, omega: $task.omega, numerics: paper}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  forecast: {kind: evaluate, model: model, data: test, horizons: [1, 10, 50], free_run: false}
  table: {kind: summarize, of: forecast, over: [seed], columns: [r2, relative_error]}
