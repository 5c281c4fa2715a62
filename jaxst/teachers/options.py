"""The settings under `llm`. The key is not among them, so that nothing can store it."""

import os
from urllib.parse import urlsplit

from jaxst.common.options import Count, Natural, Positive, options
from jaxst.errors import JaxstError

OPENAI = "https://api.openai.com/v1"


@options
class LLMConfig:
    """An OpenAI-compatible server, and how much it may be asked. `docs/guides/llm.md` has each."""

    model: str | None = None
    base_url: str | None = None
    budget: Natural = 300
    instructions: str | None = None
    stop_early: bool = True
    max_characters: Count = 4000
    max_tokens: Count = 1024
    key_variable: str = "OPENAI_API_KEY"
    concurrency: Count = 8
    per_minute: Positive | None = None
    timeout: Positive = 300.0

    def address(self) -> str:
        """Where the texts go. The errors don't repeat the address, since it may hold a secret."""
        url = (self.base_url or os.environ.get("OPENAI_BASE_URL") or OPENAI).strip()
        try:
            parts = urlsplit(url)
            is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_valid = False
        if not is_valid:
            raise JaxstError("--llm.base_url should be an address like http://localhost:11434/v1.")
        if "@" in parts.netloc or parts.query:
            raise JaxstError(
                "--llm.base_url is stored and shown, so it may hold no password and no query. "
                "Put the key in the environment variable OPENAI_API_KEY."
            )
        return url.rstrip("/").removesuffix("/chat/completions")

    def check(self) -> None:
        """Refuses settings that would have no effect, and an address that cannot be used."""
        if self.model:
            self.address()
        elif self != LLMConfig():
            raise JaxstError("The settings under llm need a model. Name it with --llm MODEL.")
