version: 1
stages:
  log:
    kind: load
    path: log.csv
    time: time
    states:
    - pressure
    - flow
    inputs:
    - valve
  powers:
    kind: lift
    data: log
    dictionary:
      kind: polynomial
      degree: 3
  wide:
    kind: standardize
    features: powers
  cubic:
    kind: fit
    design: wide
  plain:
    kind: lift
    data: log
    dictionary: identity
  narrow:
    kind: standardize
    features: plain
  cut:
    kind: fit
    design: narrow
    method: truncated
  searched:
    kind: fit
    design: narrow
    method: multistep
