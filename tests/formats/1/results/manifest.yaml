version: 1
sweep:
  delays:
  - 0
  - 1
stages:
  log:
    kind: load
    path: log.csv
    time: time
    states:
    - core
    - surface
    inputs:
    - power
  features:
    kind: lift
    data: log
    dictionary: identity
    delays: $delays
    scale: true
  design:
    kind: standardize
    features: features
  candidates:
    kind: fit
    design: design
    ridge: 0.01
  model:
    kind: choose
    among: candidates
    by: candidates
    over:
    - delays
    minimize: one_step_state_rmse
  quality:
    kind: certify
    design: design
  score:
    kind: evaluate
    model: model
    data: log
