# Keeping predictions on the simplex: not at all, after each step, or by projecting the model.
# From "Prediction Limits and Koopman Closure of Geometry-Induced Soft State Abstractions".
version: 1
x-plant: &plant
  kind: simulate
  system: $plant.system
  dt: $plant.dt
  input: none
  start: {kind: normal, mean: $plant.start, std: 0.05}
  process_noise: $plant.noise
sweep:
  plant:
    - {name: duffing, system: {kind: duffing, damping: 0.25}, dt: 0.03, start: [0.7, 0], noise: 1e-4, classes: 10, omega: 2}
    - {name: van-der-pol, system: van-der-pol, dt: 0.02, start: [2, 0], noise: 1e-5, classes: 25, omega: 4}
  projection: [none, vector, rows]
  seed: {range: 5}
stages:
  train: {<<: *plant, steps: 1200, episodes: 3, seed: [train, $seed]}
  test: {<<: *plant, steps: 800, episodes: 3, seed: [test, $seed]}
  features:
    kind: lift
    data: train
    dictionary: {kind: kahm, classes: $plant.classes, omega: $plant.omega, numerics: paper}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  forecast:
    kind: evaluate
    model: model
    data: test
    projection: $projection
    horizons: [1, 10, 50, 100, 200]
    free_run: false
  table: {kind: summarize, of: forecast, over: [seed], columns: [relative_error, simplex_violation]}
