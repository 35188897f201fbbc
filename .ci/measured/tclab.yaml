# Delays are chosen by cross-validation over the first and second runs; the third runs are only scored.
version: 1
sweep:
  delays: [0, 1, 2, 5]
  fold: {range: 4}
stages:
  train: &log {kind: load, path: "../../../shared/data/tclab/*_run_[12].csv", time: Time, states: [T1, T2], inputs: [Q1]}
  test: {<<: *log, path: "../../../shared/data/tclab/*_run_3.csv"}
  fold-train: {kind: split, data: train, part: train, folds: 4, fold: $fold, unit: episode}
  fold-test: {kind: split, data: train, part: test, folds: 4, fold: $fold, unit: episode}
  fold-features: {kind: lift, data: fold-train, dictionary: identity, delays: $delays}
  fold-design: {kind: standardize, features: fold-features}
  fold-model: {kind: fit, design: fold-design, method: multistep}
  fold-score: {kind: evaluate, model: fold-model, data: fold-test, horizons: []}
  features: {kind: lift, data: train, dictionary: identity, delays: $delays}
  design: {kind: standardize, features: features}
  chosen: {kind: choose, among: design, by: fold-score, over: [delays], average: [fold], minimize: rmse}
  quality: {kind: certify, design: chosen}
  model: {kind: fit, design: chosen, method: multistep}
  score: {kind: evaluate, model: model, data: test, horizons: [1, 30]}
