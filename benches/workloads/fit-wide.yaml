# 200,000 rows, 211 regressors. tests/reference/baseline.py writes the input.
version: 1
stages:
  log: {kind: load, path: fit-wide.parquet, episode: episode, states: [x1, x2, x3, x4, x5, x6], inputs: [u1, u2]}
  features: {kind: lift, data: log, dictionary: {kind: polynomial, degree: 4}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design}
