# With two delays, plain least squares diverges on this rig. The radius and the ridge are chosen
# by cross-validation on the first half; the second half is only scored.
version: 1
sweep:
  radius: [0.9, 0.95, 0.99, 0.999]
  ridge: [0, 1e-4, 1e-2, 1]
  fold: {range: 4}
stages:
  log: {kind: load, path: ../../../shared/data/faster/faster.csv, time: t, states: [y, d], inputs: [u]}
  train: {kind: split, data: log, test: 0.5, part: train}
  test: {kind: split, data: log, test: 0.5, part: test}
  fold-train: {kind: split, data: train, part: train, folds: 4, fold: $fold}
  fold-test: {kind: split, data: train, part: test, folds: 4, fold: $fold}
  features: {kind: lift, data: train, dictionary: identity, delays: 2}
  fold-design: {kind: standardize, features: features, data: fold-train}
  fold-model: {kind: fit, design: fold-design, method: &stable {kind: stable, radius: $radius}, ridge: $ridge}
  fold-score: {kind: evaluate, model: fold-model, data: fold-test, horizons: []}
  design: {kind: standardize, features: features}
  candidates: {kind: fit, design: design, method: *stable, ridge: $ridge}
  model: {kind: choose, among: candidates, by: fold-score, over: [radius, ridge], average: [fold], minimize: rmse}
  score: {kind: evaluate, model: model, data: test, horizons: []}
  plain: {kind: fit, design: design}
  plain-score: {kind: evaluate, model: plain, data: test, horizons: []}
