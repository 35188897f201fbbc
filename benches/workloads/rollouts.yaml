# A free run over each episode of a log. benches/compare.py writes the input.
version: 1
stages:
  log: {kind: load, path: rollouts.parquet, episode: episode, states: [x1, x2], inputs: [u1]}
  features: {kind: lift, data: log, dictionary: {kind: polynomial, degree: 3}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
  score: {kind: evaluate, model: model, data: log, horizons: [], rollouts: relift}
