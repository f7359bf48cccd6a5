"""The demo's invented world: who works for which firm, and where each firm is. No model has heard of it.

Running this file writes the demo's questions again.
"""

import csv
import random
from itertools import product
from pathlib import Path

CITIES = ["Lisbon", "Oslo", "Nairobi", "Lima", "Osaka", "Dublin", "Denver", "Cairo", "Perth", "Quito"]
FIRST = ["Mira", "Tomas", "Ines", "Kofi", "Lena", "Ravi", "Sofia", "Omar", "Hana", "Pavel", "Nia", "Jonas"]
LAST = ["Aldane", "Brevik", "Corvo", "Dunmar", "Estin", "Farrow", "Galt", "Hollis", "Ivers", "Jarrow"]
LAST += ["Kestrel", "Lorne", "Marsh", "Norcott", "Orlen", "Pryce", "Quill", "Rensel", "Sayer", "Thorne"]
FIRMS = [
    start + end
    for start, end in product(["Nor", "Vel", "Tal", "Bry", "Kor"], ["vex", "tron", "mark", "dyne"])
]

_draw = random.Random(0)
EMPLOYER = {f"{first} {last}": _draw.choice(FIRMS) for first, last in product(FIRST, LAST)}
CITY = {firm: _draw.choice(CITIES) for firm in FIRMS}


def staff(task, inbox):
    """Knows whom each person works for, and not where."""
    return " ".join(f"{name} works for {firm}." for name, firm in EMPLOYER.items() if name in task.question)


def offices(task, inbox):
    """Knows where each firm is, and not who works there. It looks up the firms that it reads about."""
    read = " ".join(message.text for message in inbox)
    return " ".join(f"Everyone at {firm} works in {city}." for firm, city in CITY.items() if firm in read)


if __name__ == "__main__":
    with Path(__file__).with_name("demo_questions.csv").open("w", newline="") as file:
        table = csv.writer(file, lineterminator="\n")
        table.writerow(["question", "A", "B", "C", "D", "answer"])
        for name, firm in EMPLOYER.items():
            options = _draw.sample([CITY[firm], *_draw.sample(sorted(set(CITIES) - {CITY[firm]}), 3)], 4)
            table.writerow([f"In which city does {name} work?", *options, "ABCD"[options.index(CITY[firm])]])
