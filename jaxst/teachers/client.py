"""One request to an OpenAI-compatible server, and what each kind of failure means for the bill."""

import contextlib
import json
import os
import re
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from jaxst.errors import JaxstError
from jaxst.teachers.options import OPENAI, LLMConfig
from jaxst.teachers.prompt import Message

_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1")
_ABOUT_THE_TEXT = re.compile(r"content.?(filter|policy|management)|context|too long", re.IGNORECASE)
_ABOUT_THE_FORMAT = re.compile(r"response.format|schema|grammar", re.IGNORECASE)
_ABOUT_PERMISSIONS = re.compile(r"scope|permission", re.IGNORECASE)
_LONGEST_WAIT = 120.0


class Reply(NamedTuple):
    """`content` is None if the model or the server's filter refused the text."""

    content: str | None
    input_tokens: int = 0
    output_tokens: int = 0


class Unpaid(JaxstError):
    """The server did not take the request. After `wait` seconds it may, unless that is None."""

    def __init__(self, message: str, wait: float | None = None) -> None:
        super().__init__(message)
        self.wait = wait


class Lost(JaxstError):
    """The request was sent and no reply came, so it may have been paid for."""


class Client:
    """Sends each request once, because a retry that the journal never saw could be paid for."""

    def __init__(self, config: LLMConfig) -> None:
        try:
            import openai
        except ImportError:
            raise JaxstError("--llm needs the openai package. Run: pip install openai") from None
        self._config, self.address, self.has_replied = config, config.address(), False
        self._key = os.environ.get(config.key_variable, "").strip()
        if not re.fullmatch(r"[!-~]*", self._key) or (self.address == OPENAI and not self._key):
            raise JaxstError(
                f"{self.address} needs a key, without spaces or accents, in the environment "
                "variable that llm.key_variable names (OPENAI_API_KEY by default). For another "
                "server, give --llm.base_url."
            )
        self.is_local = bool(_LOOPBACK.fullmatch(urlsplit(self.address).hostname or ""))
        # A redirect, or a proxy before a local server, would take the texts somewhere else.
        http = openai.DefaultHttpxClient(follow_redirects=False, trust_env=not self.is_local)
        self._client = openai.OpenAI(
            api_key=self._key or "none",
            base_url=self.address,
            timeout=openai.Timeout(config.timeout, connect=min(config.timeout, 10)),
            max_retries=0,
            http_client=http,
        )
        self._refused: set[str] = set()

    def close(self) -> None:
        self._client.close()

    def check(self) -> None:
        """Tries the address and the key on the list of models, which is free and takes no text.

        Any other failure passes, since a server that chats need not offer that list to every key.
        """
        import openai

        try:
            self._client.models.with_raw_response.list(timeout=min(self._config.timeout, 10))
        except openai.APIStatusError as error:
            is_wrong = error.status_code == 401 and not _ABOUT_PERMISSIONS.search(
                error.response.text
            )
            if is_wrong and (failure := self._failure(error)):
                raise failure from None
        except openai.APIConnectionError as error:
            if isinstance(failure := self._connection_failure(error), Unpaid):
                raise failure from None

    def complete(self, messages: list[Message], schema: dict[str, Any]) -> Reply:
        """Raises `Unpaid` or `Lost` if there is no reply."""
        import openai

        optional = self._optional(schema)
        create: Any = self._client.chat.completions.with_raw_response.create
        try:
            body = create(model=self._config.model, messages=messages, **optional).text
        except openai.APIStatusError as error:
            if refused := self._refused_parameters(error, optional):
                self._refused |= refused
                return self.complete(messages, schema)
            if failure := self._failure(error):
                raise failure from None
            return Reply(None)
        except openai.APIConnectionError as error:
            raise self._connection_failure(error) from None
        return self._reply(body)

    def _optional(self, schema: dict[str, Any]) -> dict[str, Any]:
        """The parameters that a server may refuse. Reasoning models refuse the first two."""
        limit = "max_completion_tokens" if "max_tokens" in self._refused else "max_tokens"
        wanted = {"name": "answer", "strict": True, "schema": schema}
        optional = {
            "temperature": 0,
            limit: self._config.max_tokens,
            "response_format": {"type": "json_schema", "json_schema": wanted},
            **({"store": False} if self.address == OPENAI else {}),
        }
        return {name: value for name, value in optional.items() if name not in self._refused}

    def _refused_parameters(self, error: Any, sent: dict[str, Any]) -> set[str]:
        said = error.response.text
        if error.status_code not in (400, 422) or _ABOUT_THE_TEXT.search(said):
            return set()
        named = {name for name in sent if re.search(rf"\b{name}\b", said)}
        named |= {"response_format"} & sent.keys() if _ABOUT_THE_FORMAT.search(said) else set()
        return {error.param} & sent.keys() or named

    def _failure(self, error: Any) -> JaxstError | None:
        """Returns None if the server objects only to this text."""
        status, model, body = error.status_code, self._config.model, error.response.text
        detail = error.body.get("message") if isinstance(error.body, dict) else None
        said = f"{self.address} answered {status}: {self._without_key(str(detail or body))!r:.200}."
        if status == 401:  # A server's message may quote a part of the key.
            return Unpaid(
                f"{self.address} did not accept the key. Put the right one in the environment "
                "variable that llm.key_variable names (OPENAI_API_KEY by default)."
            )
        if status == 402 or "insufficient_quota" in body:
            return Unpaid(f"The account's quota is spent. {said} Add credit to it.")
        if status == 504:
            return Lost(said)
        if status in (408, 409, 429) or status >= 500:
            wait = 0.0
            with contextlib.suppress(ValueError):
                wait = max(0.0, float(error.response.headers.get("retry-after", 0)))
            advice = "Try later, or lower --llm.concurrency or --llm.per_minute."
            return Unpaid(f"{said} {advice}", wait if wait <= _LONGEST_WAIT else None)
        if status in (400, 413, 422) and (self.has_replied or _ABOUT_THE_TEXT.search(body)):
            return None
        return Unpaid(
            f"{said} Check that it offers the model {model!r} to your key, and check "
            "--llm.base_url, which usually ends in /v1."
        )

    def _connection_failure(self, error: Exception) -> JaxstError:
        cause = type(error.__cause__).__name__
        if cause in ("ConnectError", "ConnectTimeout", "PoolTimeout", "ProxyError"):
            reason = self._without_key(str(error.__cause__))
            return Unpaid(
                f"Cannot connect to {self.address} ({reason}). Check --llm.base_url, and that the "
                "server is running.",
                0.0 if self.has_replied else None,
            )
        if "Timeout" in cause:
            return Lost(
                f"{self.address} did not reply within {self._config.timeout:g} seconds. Raise "
                "--llm.timeout, or lower --llm.concurrency."
            )
        return Lost(f"{self.address} closed the connection without a reply. Check the server.")

    def _reply(self, body: str) -> Reply:
        try:
            completion = json.loads(body)
            choice, usage = completion["choices"][0], completion.get("usage") or {}
            tokens = [int(usage.get(f"{part}_tokens") or 0) for part in ("prompt", "completion")]
            message = choice.get("message") or {}
            is_refusal = message.get("refusal") or choice.get("finish_reason") == "content_filter"
        except (ValueError, TypeError, LookupError, AttributeError):
            raise Lost(
                f"{self.address} sent something that is not a chat completion. Check "
                "--llm.base_url, which usually ends in /v1."
            ) from None
        self.has_replied = True
        content = self._without_key(str(message.get("content") or ""))
        return Reply(None if is_refusal else content, *tokens)

    def _without_key(self, text: str) -> str:
        # A short key is a placeholder, such as "none", which may also be a class.
        return text.replace(self._key, "[key]") if len(self._key) >= 8 else text
