# With two delays, plain least squares diverges on this rig.
version: 1
sweep:
  method: [ridge, stable]
stages:
  log: {kind: load, path: ../../../shared/data/faster/faster.csv, time: t, states: [y, d], inputs: [u]}
  train: {kind: split, data: log, test: 0.5, part: train}
  test: {kind: split, data: log, test: 0.5, part: test}
  features: {kind: lift, data: train, dictionary: identity, delays: 2}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: $method}
  score: {kind: evaluate, model: model, data: test, horizons: []}
