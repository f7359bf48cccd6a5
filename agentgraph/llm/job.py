"""A local call, reduced to plain data that can be compared, batched and sent to a replica."""

from dataclasses import dataclass

from agentgraph.llm.request import Chat


@dataclass(frozen=True, slots=True)
class Job:
    """Everything that decides one reply of a checkpoint."""

    chat: Chat
    options: tuple[str, ...]
    statements: tuple[str, ...]  # the reply that commits to each option
    score_options: bool | None
    max_tokens: int
    context_tokens: int | None
    temperature: float
    seed: int

    @property
    def size(self) -> int:
        return sum(len(text) for _, text in self.chat)
