# The eigenvalues of the fitted models, each checked on held-out data.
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
stages:
  train: {<<: *plant, steps: 1200, episodes: 3, seed: train}
  test: {<<: *plant, steps: 800, episodes: 3, seed: test}
  features:
    kind: lift
    data: train
    dictionary: {kind: kahm, classes: $plant.classes, omega: $plant.omega, numerics: paper}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  modes: {kind: spectrum, model: model, data: test}
