# Finds a linear model of a log. Delays and ridge are chosen by cross-validation on the
# first 75% of the data, and the winner is scored once on the rest.
version: 1
sweep:
  delays: [0, 1, 2, 4, 8] # past samples in the model's state
  ridge: [0, 1e-3, 1e-1, 10]
  fold: {range: 4}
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

  # For a nonlinear model, try {kind: polynomial, degree: 2} or {kind: rbf, count: 20}.
  features: {kind: lift, data: train, dictionary: &dictionary identity, delays: $delays, scale: true}
  design: {kind: standardize, features: features}
  # `method: stable` keeps a model from diverging; `method: multistep` fits the free run itself.
  model: {kind: fit, design: design, ridge: $ridge, method: &method ridge}

  # The same again on each fold.
  fold-train: {kind: split, data: train, part: train, folds: 4, fold: $fold}
  fold-test: {kind: split, data: train, part: test, folds: 4, fold: $fold}
  fold-features: {kind: lift, data: fold-train, dictionary: *dictionary, delays: $delays, scale: true}
  fold-design: {kind: standardize, features: fold-features}
  fold-model: {kind: fit, design: fold-design, ridge: $ridge, method: *method, unidentifiable: allow}
  fold-score: {kind: evaluate, model: fold-model, data: fold-test, horizons: []}

  # Export it with: koopflow export results/linear-search best --to model.json
  best: {kind: choose, among: model, by: fold-score, over: [delays, ridge], average: [fold], minimize: nrmse}
  score: {kind: evaluate, model: best, data: test, horizons: [1, 30]}

  # With the winner's delays: can this data identify a model, and if not, what should be recorded next?
  by-delays: {kind: choose, among: model, by: fold-score, over: [ridge], average: [fold], minimize: nrmse}
  best-design: {kind: choose, among: design, by: by-delays, over: [delays], minimize: score}
  quality: {kind: certify, design: best-design}
