# 4,000,000 rows, 20 regressors. tests/reference/baseline.py writes the input.
version: 1
stages:
  log: {kind: load, path: fit-narrow.parquet, episode: episode, states: [x1, x2, x3], inputs: [u1]}
  features: {kind: lift, data: log, dictionary: {kind: polynomial, degree: 3}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
