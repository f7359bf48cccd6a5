"""A loaded transformers model that answers a batch of jobs, by choosing an option or by writing."""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import transformers
from jinja2 import TemplateError
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from agentgraph.errors import InputError, RunError
from agentgraph.llm.hub import load_pretrained
from agentgraph.llm.job import Job
from agentgraph.llm.model import without_reasoning
from agentgraph.llm.request import Reply
from agentgraph.llm.settings import ModelSettings

SMALL = 3e9  # parameters; below this a model does better scoring options than reasoning its way to one
RELATIVE_CONTEXT = 2048  # tokens, for models such as T5 whose positions have no limit of their own


@dataclass(slots=True)
class _Row:
    job: Job
    prompt: list[int]
    options: dict[int, list[int]]  # the tokens of each option that is still in the running
    noise: torch.Generator
    reply: Reply | None = None

    @property
    def fork(self) -> int:
        """How many tokens the remaining options share."""
        return next(
            n for n, tokens in enumerate(zip(*self.options.values(), strict=False)) if len(set(tokens)) > 1
        )

    def gumbel(self, size: int) -> Tensor:
        """Adding this to logits and taking the largest draws a sample, whatever else is in the batch."""
        return -self.job.temperature * torch.empty(size).exponential_(generator=self.noise).log()


class Checkpoint:
    def __init__(self, settings: ModelSettings) -> None:
        self.name, self.device = settings.name, _device(settings.device)
        dtype = getattr(torch, settings.dtype) if settings.dtype else _fastest_dtype(self.device)
        config = load_pretrained(transformers.AutoConfig.from_pretrained, self.name)
        self.seq2seq = config.is_encoder_decoder
        family = transformers.AutoModelForSeq2SeqLM if self.seq2seq else transformers.AutoModelForCausalLM
        self.model = load_pretrained(family.from_pretrained, self.name, dtype=dtype).to(self.device).eval()
        self.tokenizer = load_pretrained(transformers.AutoTokenizer.from_pretrained, self.name)
        self.small = self.model.num_parameters() < SMALL
        self.context = getattr(config.get_text_config(), "max_position_embeddings", None) or RELATIVE_CONTEXT
        self.on_cpu = self.device.type == "cpu"
        self.batch_characters = 12_000 if self.on_cpu else 100_000
        ends = self.model.generation_config.eos_token_id or self.tokenizer.eos_token_id
        self.ends = ends if isinstance(ends, list) else [ends]
        markers = [token.content for token in self.tokenizer.added_tokens_decoder.values() if token.special]
        self._markers = re.compile("|".join(map(re.escape, markers)) or "(?!)")

    @torch.inference_mode()
    def answer(self, jobs: Sequence[Job], abandoned: Callable[[], bool] = bool) -> list[Reply]:
        rows = [self._row(job) for job in jobs]
        self._choose([row for row in rows if row.options and not row.reply])
        writers = defaultdict(list)
        for row in rows:
            if not row.reply:
                writers[row.job.max_tokens].append(row)
        for max_tokens, group in writers.items():
            self._write(group, max_tokens, abandoned)
        return [row.reply for row in rows if row.reply]

    def _row(self, job: Job) -> _Row:
        scored = bool(job.options) and (self.small if job.score_options is None else job.score_options)
        options = dict(enumerate(self._options(job))) if scored else {}
        row = _Row(job, self._prompt(job, scored), options, torch.Generator().manual_seed(job.seed))
        written = 0 if self.seq2seq else max(map(len, options.values()), default=job.max_tokens)
        if len(row.prompt) + written > (job.context_tokens or self.context):
            row.reply = Reply("", 0, 0, failure="overflow")
        return row

    def _prompt(self, job: Job, scored: bool) -> list[int]:
        chat = [{"role": role, "content": self._plain(text)} for role, text in job.chat]
        if not self.tokenizer.chat_template:
            text = "\n\n".join(message["content"] for message in chat) + ("" if self.seq2seq else "\n\n")
            return list(self.tokenizer.encode(text, verbose=False))
        options = {"add_generation_prompt": True, "tokenize": False} | (
            {"enable_thinking": False} if scored else {}
        )
        try:
            text = self.tokenizer.apply_chat_template(chat, **options)
        except TemplateError:  # some templates have no system role
            merged = {"role": "user", "content": "\n\n".join(message["content"] for message in chat)}
            text = self.tokenizer.apply_chat_template([merged], **options)
        return list(self.tokenizer.encode(text, add_special_tokens=False, verbose=False))

    def _plain(self, text: str) -> str:
        """Splits the tokenizer's control tokens, so that a message cannot end its turn or start another."""
        text = text.encode(errors="replace").decode()
        return self._markers.sub(lambda marker: f"{marker[0][0]} {marker[0][1:]}", text)

    def _options(self, job: Job) -> list[list[int]]:
        """An encoder-decoder is trained to give the bare answer, and a chat model a sentence."""
        bare = [f"({option})" if len(option) == 1 else option for option in job.options]
        texts = list(map(self._plain, bare if self.seq2seq else job.statements))
        options = [
            [*tokens, self.ends[0]] for tokens in self.tokenizer(texts, add_special_tokens=False).input_ids
        ]
        if len(set(map(tuple, options))) < len(options):
            raise InputError(
                f"{self.name} cannot spell these answers apart: {job.options}. Use another model."
            )
        return options

    def _choose(self, rows: list[_Row]) -> None:
        """Decoding held to the options: one pass where they differ in one token, as letters do."""
        while undecided := [row for row in rows if len(row.options) > 1]:
            forks = [sorted({tokens[row.fork] for tokens in row.options.values()}) for row in undecided]
            for row, fork, logits in zip(undecided, forks, self._logits(undecided, forks), strict=True):
                at, token = row.fork, fork[int((logits + row.gumbel(len(fork))).argmax())]
                row.options = {index: tokens for index, tokens in row.options.items() if tokens[at] == token}
        for row in rows:
            ((index, tokens),) = row.options.items()
            row.reply = Reply(
                row.job.statements[index], len(row.prompt), min(len(tokens), row.job.max_tokens)
            )

    def _logits(self, rows: list[_Row], forks: list[list[int]]) -> list[Tensor]:
        """Each row's logits for the tokens at which its options part."""
        prompts = [row.prompt for row in rows]
        start = [self.model.generation_config.decoder_start_token_id] if self.seq2seq else []
        replies = [start + next(iter(row.options.values()))[: row.fork] for row in rows]
        if self.on_cpu and len(rows) > 1:  # one prompt fills a CPU, and padding alters rounding
            return [self._logits([row], [fork])[0] for row, fork in zip(rows, forks, strict=True)]
        if self.seq2seq:
            inputs = self._pad(prompts, left=False)
            inputs["decoder_input_ids"] = self._pad(replies, left=False)["input_ids"]
            last = [len(reply) - 1 for reply in replies]
        else:
            inputs = self._pad([a + b for a, b in zip(prompts, replies, strict=True)], left=True)
            inputs |= {
                "position_ids": (inputs["attention_mask"].cumsum(1) - 1).clamp(min=0),
                "logits_to_keep": 1,
            }
            last = [-1] * len(rows)
        exact = partial(_in_full_precision, sorted({token for fork in forks for token in fork}))
        with self.model.get_output_embeddings().register_forward_hook(exact):
            logits = self.model(**inputs, use_cache=False).logits[range(len(rows)), last]
        return [row[fork] for row, fork in zip(logits.float().cpu(), forks, strict=True)]

    def _write(self, rows: list[_Row], max_tokens: int, abandoned: Callable[[], bool]) -> None:
        def sample(_: Tensor, logits: Tensor) -> Tensor:
            if abandoned():
                raise RunError("Nobody is waiting for this batch.")
            for row, scores in zip(rows, logits, strict=True):
                if row.job.temperature:
                    scores += row.gumbel(len(scores)).to(scores.device)
            return logits

        inputs = self._pad([row.prompt for row in rows], left=not self.seq2seq)
        # The checkpoint's own sampling settings would otherwise apply, unseeded.
        self.model.generation_config = transformers.GenerationConfig(
            max_new_tokens=max_tokens,
            eos_token_id=self.ends,
            pad_token_id=self.ends[0],
            decoder_start_token_id=self.model.generation_config.decoder_start_token_id,
        )
        output = self.model.generate(**inputs, logits_processor=transformers.LogitsProcessorList([sample]))
        written = output[:, 1 if self.seq2seq else inputs["input_ids"].shape[1] :].tolist()
        for row, tokens in zip(rows, written, strict=True):
            end = next((n for n, token in enumerate(tokens) if token in self.ends), None)
            text = without_reasoning(self.tokenizer.decode(tokens[:end], skip_special_tokens=True))
            row.reply = Reply(text, len(row.prompt), len(tokens) if end is None else end + 1, end is None)

    def _pad(self, rows: list[list[int]], left: bool) -> dict[str, Any]:
        def pad(tensors: list[Tensor], value: int) -> Tensor:
            return pad_sequence(tensors, True, value, "left" if left else "right").to(self.device)

        tokens = [torch.tensor(row) for row in rows]
        return {
            "input_ids": pad(tokens, self.ends[0]),
            "attention_mask": pad(list(map(torch.ones_like, tokens)), 0),
        }


def _in_full_precision(tokens: list[int], head: Any, inputs: tuple[Tensor], logits: Tensor) -> Tensor:
    """Recomputes a few logits. In bfloat16 they come in steps of up to 0.25, and ties go to option A."""
    logits = logits.float()
    logits[..., tokens] = inputs[0].float() @ head.weight[tokens].float().T
    if head.bias is not None:
        logits[..., tokens] += head.bias[tokens].float()
    return logits


def _device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or torch.accelerator.current_accelerator(check_available=True) or "cpu")
        torch.empty(1, device=device)
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).partition("\n")[0]
        raise InputError(
            f"device: {name} cannot be used here ({reason}). Remove it, or write cpu."
        ) from error
    return device


def _fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 only where the hardware has it: emulated, it is slower than float32."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.bfloat16 if native else torch.float32
