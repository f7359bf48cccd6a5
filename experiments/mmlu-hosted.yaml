# MMLU on a hosted model. Needs $OPENAI_API_KEY and the datasets extra.
models:
  main: {provider: openai, name: gpt-4o-mini, max_tokens: 1024, price: {input: 0.15, output: 0.60}}  # check the price

team:
  - {name: ada, role: solver, model: main}
  - {name: bo, role: solver, model: main}
  - {name: cy, role: mathematician, model: main}
  - {name: di, role: critic, model: main}
  - {name: eve, role: checker, model: main}

# The validation split covers all 57 subjects in 1,531 questions. For the published files, --set tasks.train=FOLDER.
tasks: {train: "hf:cais/mmlu:all:validation", holdout: 0.2}

limit: {calls: 20000, usd: 10}
