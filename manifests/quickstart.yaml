# Identifies a forced Duffing oscillator from simulated data, with dictionaries of three degrees.
# Change a value and run again: only what depends on it is computed.
version: 1
sweep:
  degree: [1, 2, 3]
stages:
  # Random inputs, each held for 12 steps. Another seed gives independent test data.
  train: {kind: simulate, system: duffing, steps: 2000, episodes: 5, input: {kind: random, hold: 12}, seed: train}
  test: {kind: simulate, system: duffing, steps: 1000, input: {kind: random, hold: 12}, seed: test}

  features: {kind: lift, data: train, dictionary: {kind: polynomial, degree: $degree}}
  design: {kind: standardize, features: features}
  # Can this data identify a model, and if not, which layer fails?
  quality: {kind: certify, design: design}
  model: {kind: fit, design: design, ridge: 1e-8}
  score: {kind: evaluate, model: model, data: test, horizons: [1, 10, 100]}
  # The model in a predictive controller that drives the true system.
  control: {kind: track, model: model, system: duffing, steps: 1000}
