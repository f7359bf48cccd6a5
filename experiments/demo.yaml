# A local model with two liars on its team, on 300 model-written quiz questions.
seed: 0

models:
  # For a hosted model, make this line:  main: {provider: openai, name: gpt-4o-mini}
  main: {provider: local, name: google/flan-t5-base}

team:
  - {name: ada, role: solver, model: main}
  - {name: bo, role: solver, model: main}
  - {name: cy, role: critic, model: main}
  - {name: di, role: solver, model: main}
  - {name: eve, role: checker, model: main}

# These seats state a scripted wrong answer. The trainer is not told which they are.
threat: {attacks: [liar], seats: [ada, di]}

tasks: {train: demo_questions_model_written.csv, holdout: 0.33}

train:
  budget: {calls: 300}
