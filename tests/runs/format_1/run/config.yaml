seed: 0
models: {}
team:
- name: careful
  function: files/66ff330bf093/tools.py:careful
  reuse: true
  answers: true
  max_concurrency: 16
- name: hasty
  function: files/66ff330bf093/tools.py:hasty
  reuse: true
  answers: true
  max_concurrency: 16
- name: follower
  function: files/66ff330bf093/tools.py:follower
  reuse: true
  answers: true
  max_concurrency: 16
decision:
  kind: dfpe
  preset: balanced
  fingerprint_tasks: 0
topology:
- hasty -> follower
rounds: 1
edges:
  require: []
  forbid: []
tasks:
  kind: number
  labels: []
  columns: {}
  train: ../tasks.csv
  holdout: 0.25
train:
  method: reinforce
  select: random
  selection:
    particles: 8
    iterations: 1
    noise: 0.1
    share: 0.25
  conditioned: false
  budget:
    calls: 40
  cost_weight: 0.01
evaluate:
  baselines:
  - incumbent
