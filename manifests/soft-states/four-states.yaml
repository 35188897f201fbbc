# Four states with a known optimum: 117,000 datasets, every bound, and their coverage and exclusion rates. For
# the paired comparison of the bounds, add --set stages.risk.delta=0.0125.
# From "Prediction Limits and Koopman Closure of Geometry-Induced Soft State Abstractions".
version: 1
sweep:
  chain:
    - {name: identity, next: [0, 1, 2, 3], p: 31/32, optimum: 0}
    - {name: conflict-4/5, next: [0, 2, 0, 0], p: 4/5, optimum: 4/5 - 1/2}
    - {name: conflict-5/6, next: [0, 2, 0, 0], p: 5/6, optimum: 5/6 - 1/2}
    - {name: conflict-17/20, next: [0, 2, 0, 0], p: 17/20, optimum: 17/20 - 1/2}
    - {name: conflict-13/15, next: [0, 2, 0, 0], p: 13/15, optimum: 13/15 - 1/2}
    - {name: conflict-9/10, next: [0, 2, 0, 0], p: 9/10, optimum: 9/10 - 1/2}
    - {name: conflict-14/15, next: [0, 2, 0, 0], p: 14/15, optimum: 14/15 - 1/2}
    - {name: conflict-19/20, next: [0, 2, 0, 0], p: 19/20, optimum: 19/20 - 1/2}
    - {name: conflict-29/30, next: [0, 2, 0, 0], p: 29/30, optimum: 29/30 - 1/2}
    - {name: conflict-31/32, next: [0, 2, 0, 0], p: 31/32, optimum: 31/32 - 1/2}
    - {name: conflict-59/60, next: [0, 2, 0, 0], p: 59/60, optimum: 59/60 - 1/2}
    - {name: conflict-99/100, next: [0, 2, 0, 0], p: 99/100, optimum: 99/100 - 1/2}
    - {name: conflict-1/1, next: [0, 2, 0, 0], p: 1/1, optimum: 1/1 - 1/2}
  size: [128, 512, 1024, 2048, 4096, 8192, 32768, 131072, 524288]
  replicate: {range: 1000}
stages:
  pairs:
    kind: simulate
    system: {kind: chain, next: $chain.next}
    episodes: $size
    steps: 1
    seed: [$chain.name, $size, $replicate]
  features:
    kind: lift
    dictionary:
      kind: table
      coordinates: [[$chain.p, 1 - $chain.p], [$chain.p, 1 - $chain.p], [1 - $chain.p, $chain.p], [1 - $chain.p, $chain.p]]
      classes: [0, 0, 1, 1]
  risk:
    kind: certify-risk
    features: features
    data: pairs
    kappa: [sqrt(2)]
    bounds: [label, centered, prototype, erm, kl]
    prototypes: [[$chain.p, 1 - $chain.p], [1 - $chain.p, $chain.p]]
    joint: false
    delta: 0.05
  rates:
    kind: summarize
    of: risk
    over: [replicate]
    columns:
      - lower
      - {name: covered, value: lower <= $chain.optimum}
      - {name: zero, value: lower <= 0}
      - {name: excludes 0.05, value: lower > 0.05}
      - {name: excludes 0.1, value: lower > 0.1}
      - {name: excludes 0.2, value: lower > 0.2}
      - {name: excludes 0.3, value: lower > 0.3}
      - {name: excludes 0.4, value: lower > 0.4}
      - {name: excludes 0.45, value: lower > 0.45}
