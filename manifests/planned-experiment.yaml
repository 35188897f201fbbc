# From a poor log, an experiment is planned on the identified model and played on the true plant.
# Random inputs of the same length and limits, from the same rest, are the baseline. Both are judged
# by the test error of the model that is identified from the log and the experiment together.
version: 1
sweep:
  plant:
    - name: resonance
      system: {kind: ode, equations: [x2, -x1 - 0.3 * x2 + u1]}
    - name: stiffening-spring
      system: {kind: ode, equations: [x2, -x1 - x1^3 - 0.5 * x2 + u1]}
    - name: two-valves
      system: {kind: ode, equations: [-0.5 * x1 + 0.5 * tanh(2 * u1), 0.3 * x1 - 0.3 * x2 + 0.2 * u2]}
  method: [random, plan]
  seed: {range: 20}
stages:
  # Short, and with a fifth of the input that the plant allows.
  log:
    kind: simulate
    system: $plant.system
    dt: 0.25
    steps: 120
    start: [0]
    input: {kind: random, hold: 6, amplitude: 0.2}
    measurement_noise: 0.02
    seed: [log, $seed]
  first: {kind: identify, data: log, effort: quick}
  inputs:
    kind: select
    model: first
    given: log
    method: $method
    budget: 30
    segment: 6
    limits: {inputs: 1}
    # The plants are safe, so neither method is held near the poor log's range.
    margin: 100
    allow_unstable: true
    rest_inputs: 0
    seed: [inputs, $seed]
  played:
    kind: simulate
    system: $plant.system
    dt: 0.25
    data: inputs
    start: [0]
    measurement_noise: 0.02
    seed: [played, $seed]
  second: {kind: identify, data: [log, played], effort: quick}
  test:
    kind: simulate
    system: $plant.system
    dt: 0.25
    steps: 1000
    start: [0]
    input: {kind: random, hold: 10}
    seed: [test, $seed]
  before: {kind: evaluate, model: first, data: test, horizons: []}
  after: {kind: evaluate, model: second, data: test, horizons: []}
  table: {kind: summarize, of: after, over: [seed], columns: [nrmse], against: {method: random}}
