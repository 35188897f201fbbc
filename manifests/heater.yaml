# From a log to a model and the next experiment. The log is generated: a heater with two
# thermometers, read every 2 s, with three rows dropped. docs/walkthrough.md goes through it.
version: 1
sweep:
  delays: [0, 1, 2, 4]
  fold: {range: 3}
stages:
  log:
    kind: load
    path: data/heater.csv
    time: time
    states: [core, surface]
    inputs: [power]
    disturbances: [ambient]
  train: {kind: split, data: log, part: train, test: 0.25}
  test: {kind: split, data: log, part: test, test: 0.25}

  # Cross-validation on three blocks of the training part.
  fold-train: {kind: split, data: train, part: train, folds: 3, fold: $fold}
  fold-test: {kind: split, data: train, part: test, folds: 3, fold: $fold}
  fold-features: {kind: lift, data: fold-train, dictionary: identity, delays: $delays}
  fold-design: {kind: standardize, features: fold-features}
  fold-model: {kind: fit, design: fold-design, method: multistep}
  fold-score: {kind: evaluate, model: fold-model, data: fold-test, horizons: []}

  # The winner, fitted on all of the training part and scored once on the rest.
  features: {kind: lift, data: train, dictionary: identity, delays: $delays}
  design: {kind: standardize, features: features}
  chosen: {kind: choose, among: design, by: fold-score, over: [delays], average: [fold], minimize: nrmse}
  quality: {kind: certify, design: chosen}
  model: {kind: fit, design: chosen, method: multistep}
  score: {kind: evaluate, model: model, data: test, horizons: [1, 10, 100]}

  # Inputs to play on the rig, planned on the model to repair the data's weakest direction.
  next:
    kind: select
    model: model
    given: train
    method: plan
    budget: 25
    segment: 8
    limits: {inputs: [0, 100], states: {core: [15, 75]}}
