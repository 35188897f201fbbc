# From a poor log, inputs are planned on the fitted model and then played on the true system.
# Random inputs of the same length and limits, from the same start, are the baseline.
version: 1
sweep:
  plant:
    - {name: duffing, system: duffing, limit: 3}
    - {name: van-der-pol, system: van-der-pol, limit: 3}
    - name: two-inputs
      limit: 2
      system: {kind: ode, equations: [x2 - 0.5 * x1 + u1, -x1 - 0.3 * x2 - 0.5 * x1^3 + u2], limit: 2}
  method: [{name: random, margin: 1e9}, {name: plan, margin: 2}]
  seed: {range: 20}
stages:
  # Short, and with a fifth of the input that the plant allows.
  log:
    kind: simulate
    system: $plant.system
    steps: 240
    input: {kind: random, hold: 12, amplitude: $plant.limit / 5}
    seed: [log, $seed]
  features: {kind: lift, dictionary: {kind: polynomial, degree: 3}}
  design: {kind: standardize, features: features, data: log}
  model: {kind: fit, design: design, ridge: 1e-8}
  inputs:
    kind: select
    model: model
    given: log
    resume: true
    # These plants are bounded, though a model of so little data may not be.
    allow_unstable: true
    method: $method.name
    margin: $method.margin
    budget: 40
    limits: {inputs: $plant.limit}
    seed: [inputs, $seed]
  played: {kind: simulate, system: $plant.system, data: inputs}
  all-data: {kind: standardize, features: features, data: [log, played]}
  quality: {kind: certify, design: all-data}
  table: {kind: summarize, of: quality, over: [seed], columns: [c_reg]}
