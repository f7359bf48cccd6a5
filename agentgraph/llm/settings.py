"""The config's `models`, `limit` and `train.budget` sections."""

import os
import re
from collections.abc import Iterator
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import BaseModel, ConfigDict, Field, JsonValue, field_validator, model_validator

Amount = Annotated[float, Field(ge=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[int, Field(gt=0)]

OPENAI = "https://api.openai.com/v1"
SHARED = {"provider", "name", "price", "max_concurrency"}
GENERATION = {"max_tokens", "temperature", "context_tokens"}
READS = {
    "openai": SHARED
    | GENERATION
    | {"base_url", "api_key_env", "timeout", "params", "same_model", "structured_output"},
    "local": SHARED | GENERATION | {"device", "dtype", "score_options", "ray"},
    "replay": SHARED | {"table", "yielding"},
}
CREDENTIAL = re.compile(
    r"(api.?key|authorization|password|secret|(access|secret).?key|(access|api|auth|hf).?token)$",
    re.IGNORECASE,
)


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, hide_input_in_errors=True)


class Caps(_Section):
    """The most that may be spent. Each cap that is set holds."""

    calls: int | None = Field(None, ge=0)
    tokens: int | None = Field(None, ge=0)
    usd: Amount | None = None


def scaled(caps: Caps | None, factor: float) -> Caps:
    return Caps(**{unit: type(cap)(cap * factor) for unit, cap in caps or () if cap is not None})


class Price(_Section):
    """US dollars per million tokens."""

    input: Amount
    output: Amount
    cached: Amount | None = None  # for input that the provider had cached; by default the same as `input`


FREE = Price(input=0, output=0)


class Replicas(_Section):
    """Copies of a local model on a Ray cluster that is already running."""

    address: str
    replicas: Positive = 1
    cpus: Positive = 1
    gpus: Amount = 0


class ModelSettings(_Section):
    """One entry under `models`. A key that its provider would ignore is an error."""

    provider: str
    name: str = Field(min_length=1)
    price: Price | None = None
    max_concurrency: Positive = 64
    max_tokens: Positive | None = None
    temperature: Amount | None = None
    context_tokens: Positive | None = None

    base_url: str | None = None
    api_key_env: str | None = None
    timeout: float = Field(600, gt=0)
    params: dict[str, JsonValue] = {}
    structured_output: bool = False  # the endpoint can hold a reply to a JSON Schema
    same_model: bool = False  # stored replies count, whichever endpoint or version of its file gave them

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    score_options: bool | None = None
    ray: Replicas | None = None

    table: str | None = None
    yielding: Share = 0

    @property
    def url(self) -> str:
        return self.base_url or os.environ.get("OPENAI_BASE_URL", "").rstrip("/") or OPENAI

    @field_validator("base_url")
    @classmethod
    def _plain_url(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url := url.strip())
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise ValueError("must be a URL such as http://127.0.0.1:11434/v1")
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise ValueError("must hold no password or query, as configs are saved; use api_key_env")
        return url.rstrip("/").removesuffix("/chat/completions")

    @field_validator("api_key_env")
    @classmethod
    def _variable_name(cls, name: str | None) -> str | None:
        # Many keys are valid variable names, but unlike names they hold a long run of mixed characters.
        if name is not None and (not name.isidentifier() or re.search(r"[A-Za-z0-9]{24}", name)):
            raise ValueError("must be the name of an environment variable, such as MY_KEY, not the key")
        return name

    @field_validator("params")
    @classmethod
    def _no_credential(cls, params: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if name := next(_credentials(params), None):
            raise ValueError(f"must hold no {name}, as configs are saved; use api_key_env")
        return params

    @model_validator(mode="after")
    def _fits_provider(self) -> Self:
        chosen = self.model_dump(exclude_defaults=True).keys()
        if stray := sorted(chosen - READS.get(self.provider, chosen)):
            raise ValueError(f"the {self.provider} provider takes no {', '.join(stray)}")
        if self.provider == "replay" and self.table is None:
            raise ValueError("the replay provider needs `table`, a file of recorded replies")
        managed = {"model", "messages", "stream", "n", "max_tokens", "max_completion_tokens", "temperature"}
        if self.provider == "openai" and (clash := sorted(managed & self.params.keys())):
            raise ValueError(f"params cannot set {', '.join(clash)}; max_tokens and temperature go beside it")
        return self


def _credentials(value: JsonValue) -> Iterator[str]:
    """The names, at any depth, under which a key or a password is written out."""
    for name, inner in value.items() if isinstance(value, dict) else ():
        if isinstance(inner, str) and CREDENTIAL.search(name):
            yield name
        yield from _credentials(inner)
