"""The answers in a journal that an earlier release wrote are not paid for again."""

from etils import epath

from jaxst.teachers.journal import Journal
from jaxst.teachers.llm import LLM
from jaxst.teachers.options import LLMConfig
from tests.stored.make_llm_journal import QUESTION, TEXTS
from tests.teachers.stand_in import StandIn


def test_format_1_gives_its_answers_and_its_costs(tmp_path):
    file = epath.Path(tmp_path / "llm.jsonl")
    epath.Path(__file__).with_name("llm-journal-1.jsonl").copy(file)
    with StandIn() as server:
        llm = LLM(LLMConfig(model="m", base_url=server.url), QUESTION, Journal(file), print)
        assert llm.ask(TEXTS) == {0: (0,), 1: (1,), 2: None, 3: None, 4: None}
    assert not server.requests
    assert llm.journal.figures() == {
        **{"calls": 5, "inherited": 0, "answered": 2, "refused": 1, "no_class": 1, "lost": 1},
        **{"input_tokens": 200, "output_tokens": 20},
    }
