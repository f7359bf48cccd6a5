from hashlib import sha256

import pytest


@pytest.fixture
def fickle(endpoint):
    """A model whose answer turns on every character of its prompt, so that no difference can hide."""

    def reply(body):
        mark = sha256(repr((body["model"], body["messages"])).encode()).hexdigest()
        return f"Because of {mark[:8]}.\nThe answer is ({'ABCD'[int(mark, 16) % 4]})."

    return endpoint(reply)


@pytest.fixture
def quiz():
    return [
        {
            "id": f"q{number}",
            "question": f"Which of these is number {number}, “really”?",
            "choices": ["None", f"about {number}", "B cells", "1, 2 or 3"],
            "context": f"Passage {number}.\n\nIt has two paragraphs." if number % 2 else None,
        }
        for number in range(12)
    ]
