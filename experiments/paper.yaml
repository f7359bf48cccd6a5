# The protocol of Yang, Dong, Negrut and Wu (arXiv 2605.05703): 1,000 tasks, 50 representatives, the
# ten that EKI values most, then REINFORCE. The other sizes are this project's choice.
#
#   agentgraph train paper --out run --set tasks.train=mmlu/val
#
# Needs $OPENAI_API_KEY. Without --set, MMLU comes from Hugging Face through the datasets extra.
models:
  main: {provider: openai, name: gpt-4o-mini, max_tokens: 1024, price: {input: 0.15, output: 0.60}}  # check the price

team:
  - {name: ada, role: solver, model: main}
  - {name: bo, role: solver, model: main}
  - {name: cy, role: mathematician, model: main}
  - {name: di, role: critic, model: main}
  - {name: eve, role: checker, model: main}

# For the protocol under attack: --set threat.seats=bo,di
tasks: {train: "hf:cais/mmlu:all:validation", holdout: 0.2}

train:
  method: reinforce
  select: eki
  selection: {pool: 1000, candidates: 50, scored: 25, keep: 10, particles: 8, iterations: 3, noise: 0.1}
  budget: {calls: 3200}  # selection can take 3,000 at most, and takes far fewer where graphs share calls

limit: {calls: 20000, usd: 10}
