# Trains app.py where it stands, offline and in seconds:  agentgraph train team.yaml --out run
models:
  # For a real model: small: {provider: openai, name: gpt-4o-mini, max_tokens: 500}
  small: {provider: stand_in.py:StandIn, name: small, price: {input: 0.15, output: 0.60}}
  large: {provider: stand_in.py:StandIn, name: large, price: {input: 2.50, output: 10.00}}

team:
  - name: app
    function: app.py:answer
    seats: {solver: [small, large], reviewer: [small, large]}  # the model names in app.py, and their menus
    switches: [review]  # steps that training may turn off

tasks: {train: tasks.csv, holdout: 0.4}

train:
  select: random
  budget: {calls: 600}
