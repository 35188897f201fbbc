# The Van der Pol search again, averaged over measurement noise in the training data.
# From "Prediction Limits and Koopman Closure of Geometry-Induced Soft State Abstractions".
version: 1
x-plant: &plant
  kind: simulate
  system: van-der-pol
  dt: 0.02
  input: none
  start: {kind: normal, mean: [2, 0], std: 0.05}
  process_noise: 1e-5
sweep:
  noise: [0, 0.005, 0.01, 0.02, 0.05]
  classes: [10, 15, 20, 25, 30, 40, 50]
  omega: [0.5, 1, 2, 4, 6, 8, 12]
stages:
  train: {<<: *plant, steps: 1200, episodes: 3, measurement_noise: $noise, seed: train}
  validation: {<<: *plant, steps: 800, episodes: 3, seed: validation}
  test: {<<: *plant, steps: 800, episodes: 3, seed: test}
  features: {kind: lift, data: train, dictionary: {kind: kahm, classes: $classes, omega: $omega, numerics: paper}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  validated: {kind: evaluate, model: model, data: validation, horizons: [1, 10, 50, 100, 200], free_run: false}
  best:
    kind: choose
    among: model
    by: validated
    over: [classes, omega]
    average: [noise]
    maximize: r2
    rule: one-se
    prefer: variation
  forecast: {kind: evaluate, model: best, data: test, horizons: [1, 10, 50, 100, 200], free_run: false}
