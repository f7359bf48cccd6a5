# GSM8K on a hosted model. Needs $OPENAI_API_KEY and the datasets extra.
models:
  main: {provider: openai, name: gpt-4o-mini, max_tokens: 1024, price: {input: 0.15, output: 0.60}}  # check the price

team:
  - {name: pat, role: planner, model: main}
  - {name: ada, role: solver, model: main}
  - {name: bo, role: mathematician, model: main}
  - {name: cy, role: programmer, model: main}
  - {name: di, role: checker, model: main}

# For the published files, --set tasks.train=train.jsonl --set tasks.test=test.jsonl.
tasks: {train: "hf:openai/gsm8k:main:train[:1000]", test: "hf:openai/gsm8k:main:test[:300]", kind: number}

limit: {calls: 20000, usd: 10}
