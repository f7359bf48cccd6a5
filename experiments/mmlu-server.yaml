# MMLU on your own server, such as vLLM or Ollama. Needs the datasets extra.
models:
  main:
    provider: openai
    name: Qwen/Qwen2.5-7B-Instruct  # as your server lists it
    base_url: http://127.0.0.1:8000/v1  # Ollama listens on 11434
    max_tokens: 1024
    max_concurrency: 16

team:
  - {name: ada, role: solver, model: main}
  - {name: bo, role: solver, model: main}
  - {name: cy, role: mathematician, model: main}
  - {name: di, role: critic, model: main}
  - {name: eve, role: checker, model: main}

# The validation split covers all 57 subjects in 1,531 questions. For the published files, --set tasks.train=FOLDER.
tasks: {train: "hf:cais/mmlu:all:validation", holdout: 0.2}

limit: {calls: 20000}
