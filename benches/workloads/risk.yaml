# The Van der Pol risk study with four replicates of 16,384 independent pairs.
version: 1
sweep:
  replicate: {range: 4}
stages:
  train: {kind: load, path: ../../tests/data/van-der-pol/train.csv, episode: episode, states: [x1, x2]}
  features: {kind: lift, data: train, dictionary: {kind: kahm, centers: ../../tests/data/van-der-pol/centers.csv, omega: 128}}
  design: {kind: standardize, features: features}
  model: {kind: fit, design: design, method: nlms}
  pairs:
    kind: simulate
    system: van-der-pol
    dt: 0.02
    steps: 1200
    episodes: 16384
    keep: one-pair
    input: none
    start: {kind: normal, mean: [2, 0], std: 0.05}
    process_noise: 1e-5
    seed: [pairs, $replicate]
  risk: {kind: certify-risk, model: model, data: pairs, kappa: [fitted], bounds: [label, kl], joint: false}
