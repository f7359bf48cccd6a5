# HumanEval on your own server, such as vLLM or Ollama. Needs the datasets extra.
models:
  main:
    provider: openai
    name: Qwen/Qwen2.5-7B-Instruct  # as your server lists it
    base_url: http://127.0.0.1:8000/v1  # Ollama listens on 11434
    max_tokens: 1024
    max_concurrency: 16

team:
  - {name: pat, role: planner, model: main}
  - {name: ada, role: programmer, model: main}
  - {name: bo, role: programmer, model: main}
  - {name: cy, role: critic, model: main}
  - {name: di, role: reviewer, model: main}

decision: {kind: agent, name: di}  # programs are too varied to vote on
topology: [pat -> ada, pat -> bo, ada -> cy, bo -> cy, ada -> di, bo -> di, cy -> di]

# For the published file, --set tasks.train=HumanEval.jsonl.gz.
tasks: {train: "hf:openai/openai_humaneval:test", holdout: 0.5, kind: free}
scorer: tests  # runs the code in a sandbox, which needs bubblewrap

limit: {calls: 20000}
