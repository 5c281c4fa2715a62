"""Writes a journal with each kind of call, from the stand-in server.

    python -m tests.stored.make_llm_journal tests/stored/llm-journal-N.jsonl

Add a file when the journal's format number rises. Never rewrite one that was released.
"""

import sys

from etils import epath

from jaxst.teachers.journal import Journal
from jaxst.teachers.llm import LLM
from jaxst.teachers.options import LLMConfig
from jaxst.teachers.prompt import Question
from tests.teachers.stand_in import StandIn, completion, error

QUESTION = Question({"fruit": "things to eat", "sport": None}, instructions="Jam is fruit.")
TEXTS = ["crème d'apple", ("golf", "judo"), "refused", "junk", "lost"]

if __name__ == "__main__":
    responses = iter(
        [
            *(completion('{"label": "fruit"}'), error(429, "Slow down"), completion("Sport.")),
            *(completion(None, refusal="No."), completion("A poem."), None),
        ]
    )
    with StandIn(lambda request: next(responses)) as server:
        config = LLMConfig(model="m", base_url=server.url, concurrency=1)
        LLM(config, QUESTION, Journal(epath.Path(sys.argv[1])), print).ask(TEXTS)
