# HumanEval on a hosted model. Needs $OPENAI_API_KEY and the datasets extra.
models:
  main: {provider: openai, name: gpt-4o-mini, max_tokens: 1024, price: {input: 0.15, output: 0.60}}  # check the price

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

limit: {calls: 20000, usd: 10}
