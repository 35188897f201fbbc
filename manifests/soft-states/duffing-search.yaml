# The forecasting search on Duffing: classes and sharpness, chosen by relative error.
# From "Prediction Limits and Koopman Closure of Geometry-Induced Soft State Abstractions".
version: 1
x-plant: &plant
  kind: simulate
  system: {kind: duffing, damping: 0.25}
  dt: 0.03
  input: none
  start: {kind: normal, mean: [0.7, 0], std: 0.05}
  process_noise: 1e-4
sweep:
  numerics: [paper, stable]
  classes: [8, 10, 12, 15, 20, 25, 30, 40]
  omega: [2, 4, 6, 8, 10, 12, 16, 20]
  draw: {range: 3}
stages:
  train: {<<: *plant, steps: 1200, episodes: 3, seed: train}
  test: {<<: *plant, steps: 800, episodes: 3, seed: test}
  validation: {<<: *plant, steps: 800, seed: [validation, $draw]}
  features: {kind: lift, data: train, dictionary: {kind: kahm, classes: $classes, omega: $omega, numerics: $numerics}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  validated: {kind: evaluate, model: model, data: validation, horizons: [1, 10, 50, 100, 200], free_run: false}
  best:
    kind: choose
    among: model
    by: validated
    over: [classes, omega]
    average: [draw]
    minimize: relative_error
  forecast: {kind: evaluate, model: best, data: test, horizons: [1, 10, 50, 100, 200], free_run: false}
