# Ten million RK4 steps.
version: 1
stages:
  data: {kind: simulate, system: duffing, steps: 10000, episodes: 1000, input: {kind: random, hold: 12}}
