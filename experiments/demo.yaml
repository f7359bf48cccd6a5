# A local model answers questions whose facts are split between two tools, while one teammate misleads.
seed: 0

models:
  # For a hosted model, make this line:  main: {provider: openai, name: gpt-4o-mini}
  main: {provider: local, name: google/flan-t5-base}

# Training starts from no graph, and is told nothing of who knows what.
team:
  - {name: staff, function: "demo_world.py:staff", answers: false}
  - {name: offices, function: "demo_world.py:offices", answers: false}
  - {name: ada, role: solver, model: main}
  - {name: bo, role: solver, model: main}
  - {name: cy, role: critic, model: main}

# This seat states a scripted wrong answer.
threat: {attacks: [liar], seats: [ada]}

tasks: {train: demo_questions.csv, holdout: 0.33}

train:
  budget: {calls: 400}

evaluate:
  baselines: [best-agent, none, complete]
