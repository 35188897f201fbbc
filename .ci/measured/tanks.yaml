# The dictionary, delays and ridge are chosen by cross-validation on the estimation record.
version: 1
sweep:
  dictionary:
    - {name: linear, kind: identity}
    - {name: rbf-5, kind: rbf, count: 5}
    - {name: rbf-10, kind: rbf, count: 10}
    # In standard deviations; the second term saturates where the tank overflows.
    - {name: saturating, kind: expressions, terms: [tanh(zscore(yEst)), tanh(3 * (zscore(yEst) - 1.8))]}
    - {name: rbf-3, kind: rbf, count: 3}
  delays: [1, 2, 4, 8]
  ridge: [1e-3, 1e-1]
  method: [ridge, multistep]
  fold: {range: 8}
stages:
  train: &log {kind: load, path: ../../../shared/data/tanks/dataBenchmark.csv, dt: 4, states: [yEst], inputs: [uEst]}
  test: {<<: *log, states: [yVal], inputs: [uVal]}
  fold-train: {kind: split, data: train, part: train, folds: 8, fold: $fold}
  fold-test: {kind: split, data: train, part: test, folds: 8, fold: $fold}
  fold-features: {kind: lift, data: fold-train, dictionary: $dictionary, delays: $delays, scale: true}
  fold-design: {kind: standardize, features: fold-features}
  fold-model: {kind: fit, design: fold-design, method: $method, ridge: $ridge}
  fold-score: {kind: evaluate, model: fold-model, data: fold-test, horizons: []}
  features: {kind: lift, data: train, dictionary: $dictionary, delays: $delays, scale: true}
  design: {kind: standardize, features: features}
  candidates: {kind: fit, design: design, method: $method, ridge: $ridge}
  model: {kind: choose, among: candidates, by: fold-score, over: [dictionary, delays, ridge, method], average: [fold], minimize: rmse}
  score: {kind: evaluate, model: model, data: test, horizons: []}
