"""Finds keys and passwords that are spelled out in a file, so that they stay out of a run folder."""

import os
import re
from collections.abc import Iterator

WITHHELD = b"<secret withheld by agentgraph>"

# What a secret looks like, wherever it stands.
SHAPES = re.compile(
    rb"""
      (?<![\w-]) (?P<token>
          (?: sk- | gsk_ | xai- | pplx- | tvly- | nvapi- | glpat- | xox[abprs]- | AIza | github_pat_ )
          [\w-]{16,}
        | (?: hf_ | gh[pousr]_ | r8_ | [sr]k_live_ ) [A-Za-z0-9]{16,}
        | (?: AKIA | ASIA ) [A-Z0-9]{16} \b
        | eyJ [\w-]{8,} \. [\w-]{8,} \. [\w-]{8,} )
    | \b (?: Bearer | Basic | Token ) [ ] (?P<header> (?=[\w.~+/=-]{0,64}\d) [\w.~+/=-]{12,} )
    | :// [^\s/:@'"]{0,128} : (?P<login> [^\s/@'"{}$]{1,256} ) @
    | -----BEGIN [A-Z ]{0,20} PRIVATE[ ]KEY----- (?P<pem> [^-]+ )
    | ["'] (?P<bare> (?=\w*[a-z]) (?=\w*[A-Z]) (?=[A-Za-z]*\d[A-Za-z0-9]*\d) [A-Za-z0-9]{30,128} ) ["']
    """,
    re.VERBOSE,
)
# A value given to a name that may be a secret's: by assignment, in a mapping, as a default or in a URL.
NAMED = re.compile(
    rb"""
    (?P<name> key | token | secret | passw(?:or)?d | passphrase | pwd | credentials? | auth(?:orization)? )
    (?: ["'\]]* (?: :[ ]?[\w|\[\] ]{1,24}?(?==) )? \s{0,8} [:=] | ["'], ) [\s(]{0,40}
    (?P<quote> [bf]?["']{1,3} )? (?P<value> [^\s"'{}<>&,;()\[\]\\]{4,} )""",
    re.VERBOSE | re.IGNORECASE,
)
SECRET_VARIABLE = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)


def withhold(content: bytes, code: bool = False) -> bytes:
    """The content with a mark in the place of each secret. In `code`, only quoted text can be one."""
    secrets = {match[match.lastgroup or 0] for match in SHAPES.finditer(content)}
    secrets.update(value for value in _from_environment() if value in content)
    content = NAMED.sub(lambda match: _without_value(match, code), content)
    for secret in sorted(secrets, key=len, reverse=True):
        content = content.replace(secret, WITHHELD)
    return content


def withheld_lines(content: bytes) -> list[int]:
    return [number for number, line in enumerate(content.splitlines(), 1) if WITHHELD in line]


def _without_value(match: re.Match[bytes], code: bool) -> bytes:
    name, value = match["name"].lower(), match["value"]
    in_url = match.string[max(match.start() - 5, 0) : match.start()].endswith(
        (b"?", b"&", b"?api_", b"&api_")
    )
    variable = re.fullmatch(rb"\$?[A-Z]+(_[A-Z0-9]+)+", value)  # which says where the secret is
    if (code and not match["quote"] and not in_url) or variable:
        return match[0]
    password = name.startswith((b"pass", b"secret")) and match["quote"]
    return match[0].removesuffix(value) + WITHHELD if password or _is_random(value) else match[0]


def _is_random(value: bytes) -> bool:
    """Names are words with marks between them. A key has a long run of mixed characters."""
    runs = re.findall(rb"[A-Za-z0-9]{10,}", value) if len(value) >= 16 else []
    mixed = (len(re.findall(rb"\d+|[A-Z]{2,}", run)) >= 2 or len(run) >= 28 for run in runs)
    return any(mixed) or bool(runs and re.search(rb"\d{6}", value))


def _from_environment() -> Iterator[bytes]:
    """The user's own keys are known for certain, whatever they look like."""
    for name, value in os.environ.items():
        if SECRET_VARIABLE.search(name) and len(value) >= 16 and not value.startswith("/"):
            yield os.fsencode(value)
