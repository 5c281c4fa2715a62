"""Writes a labeling session's journal in the present format.

python -m tests.stored.make_journal tests/stored/journal-N.jsonl
"""

import shutil
import sys
import tempfile

import jaxst

if __name__ == "__main__":
    texts = ["an apple", "a pear", "", "golf", "An Apple", "雨", "=1+1", "fog"]
    with tempfile.TemporaryDirectory() as folder:
        given = {"labeled": [("rugby", "game")], "classes": {"fruit": "food", "game": None}}
        with jaxst.Session(texts, out=folder, model="intfloat/e5-small-v2", **given) as session:
            session.label({0: "fruit", 1: "fruit"}, bulk=True)
            session.label({3: "game", 5: "weather", 6: "none of these"})
            session.skip([7])
            session.delete_class("fruit")
            session.undo()
            session.rename("game", "sport")
        shutil.copy(f"{folder}/journal.jsonl", sys.argv[1])
