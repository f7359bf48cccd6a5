"""List prices of hosted models, from the data that comes with `genai-prices`. Nothing is fetched."""

import re
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlsplit

from agentgraph.llm.settings import Price

HOSTS_OF_OWN_SERVERS = ("modal",)  # its addresses are its customers' deployments, billed by the hour


def list_price(name: str, url: str) -> Price | None:
    """What the vendor at `url` asks for this model today. None for anybody else's server."""
    if (parts := urlsplit(url)).scheme != "https":
        return None
    from genai_prices.data import providers

    for vendor in providers:
        found = re.match(vendor.api_pattern, url)
        # A pattern may end inside the host name, as in https://api.openai.com.example.org.
        if not found or found.end() < len(f"https://{parts.hostname}") or vendor.id in HOSTS_OF_OWN_SERVERS:
            continue
        if model := vendor.find_model(name, all_providers=providers):
            listed = model.get_prices(datetime.now(UTC))
            read, written, cached = map(
                _rate, (listed.input_mtok, listed.output_mtok, listed.cache_read_mtok)
            )
            if read is not None and written is not None:
                return Price(input=read, output=written, cached=cached)
    return None


def _rate(listed: Any) -> float | None:
    """Where the price rises for very long prompts, that of ordinary ones."""
    return None if listed is None else float(getattr(listed, "base", listed))
