"""The local provider beside a plain transformers loop that generates for one prompt at a time.

    python experiments/local_speed.py                     # the demo's model-written questions
    python experiments/local_speed.py --tasks FILE --model HuggingFaceTB/SmolLM2-135M-Instruct --write

FILE is any labelled multiple-choice file, such as ARC-Easy (Clark et al. 2018; allenai/ai2_arc on Hugging
Face). All get the same prompts, and loading is not timed. `--write` makes the provider generate too,
instead of scoring the options.
"""

import argparse
import asyncio
import time
from pathlib import Path

import torch
import transformers

import agentgraph
from agentgraph.llm.request import Request
from agentgraph.tasks.kinds import kind_of

MAX_TOKENS = 32


def plain_loop(name: str, dtype: str):
    seq2seq = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
    family = transformers.AutoModelForSeq2SeqLM if seq2seq else transformers.AutoModelForCausalLM
    model = family.from_pretrained(name, dtype=dtype).to("cuda" if torch.cuda.is_available() else "cpu")
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)

    def generate(request: Request) -> str:
        if tokenizer.chat_template:
            chat = [{"role": role, "content": text} for role, text in request.chat]
            inputs = tokenizer.apply_chat_template(chat, add_generation_prompt=True, return_tensors="pt")
        else:
            inputs = tokenizer("\n\n".join(text for _, text in request.chat), return_tensors="pt")
        (output,) = model.generate(**inputs.to(model.device), max_new_tokens=MAX_TOKENS, do_sample=False)
        return tokenizer.decode(
            output[0 if seq2seq else inputs.input_ids.shape[1] :], skip_special_tokens=True
        )

    return lambda requests: list(map(generate, requests))


def provider(setup):
    async def answer(requests: list[Request]) -> list[str]:
        async with setup.calling() as caller:
            replies = await caller.answer([(caller.key(request), request) for request in requests], "predict")
        return [reply.text for reply in replies]

    return lambda requests: asyncio.run(answer(requests))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", default=Path(__file__).with_name("demo_questions_model_written.csv"))
    parser.add_argument("--model", default="google/flan-t5-base")
    parser.add_argument("-n", type=int, default=200, help="how many tasks")
    parser.add_argument("--write", action="store_true")
    args = parser.parse_args()
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    entry = {
        "provider": "local",
        "name": args.model,
        "max_tokens": MAX_TOKENS,
        "score_options": not args.write,
    }
    setup = agentgraph.load({"models": {"m": entry}, "team": [{"name": "a", "role": "solver", "model": "m"}]})
    tasks = setup.read(args.tasks)[: args.n + 1]
    warm_up, *requests = [setup.team.agents["a"].request(task.blind(), ()) for task in tasks]
    candidates = {
        "Plain loop, float32": lambda: plain_loop(args.model, "float32"),
        "Plain loop, bfloat16": lambda: plain_loop(args.model, "bfloat16"),
        "agentgraph": lambda: provider(setup),
    }
    for name, load in candidates.items():
        (answer := load())([warm_up])
        started, cpu = time.perf_counter(), time.process_time()
        texts = answer(requests)
        wall, cpu = (time.perf_counter() - started) / len(texts), (time.process_time() - cpu) / len(texts)
        right = sum(kind_of(t).extract(t, text) == t.answer for t, text in zip(tasks[1:], texts, strict=True))
        print(
            f"{name:22}{wall:7.3f} s per call{cpu:7.3f} s of CPU   {right} of {len(texts)} right", flush=True
        )


if __name__ == "__main__":
    main()
