# The baseline comparison of Table 3: its 600 cases, and 60 more for koopflow's `plan`.
# From "Diagnostic Certificates of Data Quality and Regression Identifiability for Koopman Identification".
version: 1
sweep:
  plant:
    - {name: duffing, dictionary: {kind: polynomial, degree: 3}}
    - {name: van-der-pol, dictionary: {kind: polynomial, degree: 3}}
    - {name: lorenz, dictionary: {kind: polynomial, degree: 2}}
  method: [random, sobol, state-kcenter, lift-dopt, reg-dopt, reg-eopt, a-pe, oid, gpe-state, igpe-dopt, plan]
  seed: {range: 20}
stages:
  train:
    kind: select
    system: $plant.name
    dictionary: &dictionary $plant.dictionary
    method: $method
    budget: 40
    seed: [train, $seed]
  test: {kind: simulate, system: $plant.name, steps: 200, input: {kind: random, hold: 12}, seed: [test, $seed]}
  features: {kind: lift, data: train, dictionary: *dictionary}
  design: {kind: standardize, features: features}
  quality: {kind: certify, design: design}
  # The study asks what poor data does to a model, so it fits every design.
  model: {kind: fit, design: design, ridge: 1e-8, unidentifiable: allow}
  prediction: {kind: evaluate, model: model, data: test, horizons: []}
  control: {kind: track, model: model, system: $plant.name}

  # Each row also counts its finite values (`n`) and its failed or non-finite ones (`failed`).
  certificates:
    kind: summarize
    of: quality
    over: [seed]
    columns: [state_iso, lift_iso, regression_iso, c_gpe, active_rank, active_dim]
  one-step: {kind: summarize, of: model, over: [seed], columns: [one_step_lift_rmse]}
  open-loop: {kind: summarize, of: prediction, over: [seed], columns: [rmse, diverged], against: {method: igpe-dopt}}
  tracking: {kind: summarize, of: control, over: [seed], columns: [tracking_rmse, diverged], against: {method: igpe-dopt}}
