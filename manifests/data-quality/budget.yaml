# The budget ablation, 750 cases: Tables 2 and 4, the quality checks, and the five figures.
# From "Diagnostic Certificates of Data Quality and Regression Identifiability for Koopman Identification".
version: 1
sweep:
  plant:
    - {name: duffing, dictionary: {kind: polynomial, degree: 3}}
    - {name: van-der-pol, dictionary: {kind: polynomial, degree: 3}}
    - {name: lorenz, dictionary: {kind: polynomial, degree: 2}}
  method: [random, sobol, state-kcenter, reg-eopt, igpe-dopt]
  budget: [8, 12, 20, 40, 80]
  seed: {range: 10}
stages:
  train:
    kind: select
    system: $plant.name
    dictionary: &dictionary $plant.dictionary
    method: $method
    budget: $budget
    seed: [train, $seed]
  test: {kind: simulate, system: $plant.name, steps: 200, input: {kind: random, hold: 12}, seed: [test, $seed]}
  features: {kind: lift, data: train, dictionary: *dictionary}
  design: {kind: standardize, features: features}
  quality: {kind: certify, design: design}
  # The study asks what poor data does to a model, so it fits every design.
  model: {kind: fit, design: design, ridge: 1e-8, unidentifiable: allow}
  prediction: {kind: evaluate, model: model, data: test, horizons: []}
  control: {kind: track, model: model, system: $plant.name}

  by-budget: {kind: summarize, of: quality, over: [seed], columns: [regression_iso, c_gpe]}
  # Each row also counts its finite values (`n`) and its failed or non-finite ones (`failed`).
  certificates:
    kind: summarize
    of: quality
    over: [budget, seed]
    columns: [state_iso, lift_iso, regression_iso, c_gpe, active_rank, active_dim]
  one-step: {kind: summarize, of: model, over: [budget, seed], columns: [one_step_lift_rmse]}
  open-loop: {kind: summarize, of: prediction, over: [budget, seed], columns: [rmse, diverged], against: {method: igpe-dopt}}
  tracking: {kind: summarize, of: control, over: [budget, seed], columns: [tracking_rmse, diverged], against: {method: igpe-dopt}}
