# Risk bounds for one KAHM representation of Van der Pol: 64 replicates of 16,384 independent pairs.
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
  noise: [1e-5, 0]
  replicate: {range: 32}
stages:
  train: {<<: *plant, steps: 1200, episodes: 3, seed: train}
  features: {kind: lift, data: train, dictionary: {kind: kahm, classes: 25, omega: 128}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  pairs: {<<: *plant, steps: 1200, episodes: 16384, keep: one-pair, process_noise: $noise, seed: [pairs, $noise, $replicate]}
  risk:
    kind: certify-risk
    model: model
    data: pairs
    kappa: [1, fitted, sqrt(2), 2 * fitted]
    bounds: [label, kl]
    tolerance: 0.2
    joint: false
  bounds:
    kind: summarize
    of: risk
    over: [noise, replicate]
    columns: [lower, {name: positive, value: lower > 0}, upper, vector_rmse]
