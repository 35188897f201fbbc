# 2,000 Fourier features of 12 states on 20,000 rows, to certificates, a model and its eigenvalues.
version: 1
stages:
  data:
    kind: simulate
    steps: 20000
    process_noise: 0.3
    system:
      kind: map
      equations:
        - 0.5 * x1 + 0.4 * sin(x2) + u1
        - 0.5 * x2 + 0.4 * sin(x3) + u1
        - 0.5 * x3 + 0.4 * sin(x4) + u1
        - 0.5 * x4 + 0.4 * sin(x5) + u1
        - 0.5 * x5 + 0.4 * sin(x6) + u1
        - 0.5 * x6 + 0.4 * sin(x7) + u1
        - 0.5 * x7 + 0.4 * sin(x8) + u1
        - 0.5 * x8 + 0.4 * sin(x9) + u1
        - 0.5 * x9 + 0.4 * sin(x10) + u1
        - 0.5 * x10 + 0.4 * sin(x11) + u1
        - 0.5 * x11 + 0.4 * sin(x12) + u1
        - 0.5 * x12 + 0.4 * sin(x1) + u1
  features: {kind: lift, data: data, dictionary: {kind: fourier, count: 2000}}
  design: {kind: standardize, features: features}
  quality: {kind: certify, design: design}
  model: {kind: fit, design: design}
