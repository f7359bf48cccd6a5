# GSM8K on your own server, such as vLLM or Ollama. Needs the datasets extra.
models:
  main:
    provider: openai
    name: Qwen/Qwen2.5-7B-Instruct  # as your server lists it
    base_url: http://127.0.0.1:8000/v1  # Ollama listens on 11434
    max_tokens: 1024
    max_concurrency: 16

team:
  - {name: pat, role: planner, model: main}
  - {name: ada, role: solver, model: main}
  - {name: bo, role: mathematician, model: main}
  - {name: cy, role: programmer, model: main}
  - {name: di, role: checker, model: main}

# For the published files, --set tasks.train=train.jsonl --set tasks.test=test.jsonl.
tasks: {train: "hf:openai/gsm8k:main:train[:1000]", test: "hf:openai/gsm8k:main:test[:300]", kind: number}

limit: {calls: 20000}
