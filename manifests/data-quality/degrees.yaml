# The degree ablation: how the certificates fall as the dictionary grows.
# From "Diagnostic Certificates of Data Quality and Regression Identifiability for Koopman Identification".
version: 1
sweep:
  plant: [duffing, van-der-pol, lorenz]
  method: [random, reg-eopt, igpe-dopt]
  degree: [2, 3, 4]
  seed: {range: 10}
stages:
  train:
    kind: select
    system: $plant
    dictionary: &dictionary {kind: polynomial, degree: $degree}
    method: $method
    budget: 40
    seed: [train, $seed]
  test: {kind: simulate, system: $plant, steps: 200, input: {kind: random, hold: 12}, seed: [test, $seed]}
  features: {kind: lift, data: train, dictionary: *dictionary}
  design: {kind: standardize, features: features}
  quality: {kind: certify, design: design}
  # The study asks what poor data does to a model, so it fits every design.
  model: {kind: fit, design: design, ridge: 1e-8, unidentifiable: allow}
  prediction: {kind: evaluate, model: model, data: test, horizons: []}
  control: {kind: track, model: model, system: $plant}

  # Each row also counts its finite values (`n`) and its failed or non-finite ones (`failed`).
  certificates:
    kind: summarize
    of: quality
    over: [seed]
    columns: [state_iso, lift_iso, regression_iso, c_gpe, active_rank, active_dim]
  one-step: {kind: summarize, of: model, over: [seed], columns: [one_step_lift_rmse]}
  open-loop: {kind: summarize, of: prediction, over: [seed], columns: [rmse, diverged], against: {method: igpe-dopt}}
  tracking: {kind: summarize, of: control, over: [seed], columns: [tracking_rmse, diverged], against: {method: igpe-dopt}}
