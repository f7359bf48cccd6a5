"""What an evaluation and a trial found. Accuracies and rates are fractions."""

from pydantic import BaseModel

from agentgraph.events import Alarm
from agentgraph.stats import Difference, Estimate


class Said(BaseModel):
    """One turn of a transcript."""

    node: str
    round: int
    heard: list[str]
    text: str
    answer: str | None
    tampered: dict[str, str] = {}  # what arrived from a sender, where that is not what it said
    faulty: bool = False
    failure: str | None = None


class Conversation(BaseModel):
    """How one task was answered. The last turn is the decision's, and `score` is None if it failed."""

    id: str
    question: str
    gold: str | None
    answer: str | None
    score: float | None
    turns: list[Said]


class Counts(BaseModel):
    """The first four divide the team's answers between them. The rest count single calls."""

    right: int
    wrong: int
    unparsed: int  # the decision committed to nothing
    failed: int  # a failed call left no answer; these score 0
    unparsed_replies: int
    failed_calls: int
    cut_off: int


class Latency(BaseModel):
    """Seconds per task, along its slowest path of calls."""

    median: float
    p95: float


class SeatCost(BaseModel):
    calls: float
    usd: float | None


class Row(BaseModel):
    """One graph's result on `n` tasks.

    Costs are per task, with nothing stored. `usd` is None where any call's cost is unknown.
    """

    topology: str  # `team`, or the name of a baseline
    accuracy: float
    low: float
    high: float
    n: int
    lead: Difference | None = None  # the team's accuracy minus this row's, with Holm's p
    calls: float
    tokens: float
    usd: float | None = None
    seconds: Latency | None = None
    seats: dict[str, SeatCost] = {}
    inner_seats: dict[str, SeatCost] = {}  # parts of those: `member.seat` in an app, `member.tool` for a tool
    counts: Counts
    edges: list[str] | None = None  # None where the graph differs from task to task
    note: str = ""

    def repeats(self, other: "Row") -> bool:
        """Whether it is the other under a new name. Weights or models may differ on the same edges."""
        keys = ("edges", "accuracy", "tokens", "seats")
        return self.edges is not None and all(getattr(self, key) == getattr(other, key) for key in keys)


class Evaluation(BaseModel):
    """The team's row comes first. `detectable` is typical of its comparisons with the baselines."""

    verdict: str
    tasks: int
    detectable: float
    rows: list[Row]
    notes: list[str] = []
    offered: int | None = None  # tasks, of which `tasks` could be paid for
    left_out: list[str] = []  # baselines that could not
    folds: int | None = None  # if it is cross-validated: each fold was answered by a team trained without it
    transcripts: list[Conversation] = []  # failed and wrong tasks first
    transcript_counts: dict[str, int] = {}  # how many of them are failed, wrong, unparsed and right

    @property
    def team(self) -> Row:
        return self.rows[0]

    @property
    def echoes(self) -> list[str]:
        """The baselines that are only the team again, which a table names and gives no row."""
        return [row.topology for row in self.rows[1:] if row.repeats(self.team)]

    @property
    def distinct(self) -> list[Row]:
        return [row for row in self.rows if row.topology not in self.echoes]

    def __getitem__(self, topology: str) -> Row:
        return {row.topology: row for row in self.rows}[topology]


class Placement(BaseModel):
    seats: list[str]
    accuracy: Estimate


class Detection(BaseModel):
    """How well a defence named the faulty agents, over a row's streams."""

    delay: float | None  # the median number of tasks from an agent's first fault to its ban
    precision: float | None  # of the agents banned, those that were faulty
    recall: float | None  # of the agents whose faults it could see, those banned
    false_alarms: float  # of the streams, those in which an honest agent was banned
    added_calls: float  # per task, over the team with no defence under the same attack
    added_usd: float | None
    alarms: list[Alarm]  # of the first stream


class TrialRow(Row):
    """One graph under one attack by `faulty` agents, averaged over their seats and the seeds."""

    attack: str
    faulty: int
    clean: float
    drop: Difference | None = None  # clean minus attacked accuracy, with Holm's p
    fired: float | None = None  # of the times that a faulty agent spoke; None if none did
    targeted: float | None = None  # of the team's answers, those that an attacker was aiming at
    flipped: float | None = None  # of honest agents' answers that were right without the attack
    detection: Detection | None = None  # where the row has a defence
    placements: list[Placement]
    worst: Placement


class Weakness(BaseModel):
    """Where one graph gives way to one attack."""

    topology: str
    attack: str
    dangerous_seat: str | None  # None if no seat did harm
    seat_accuracy: float | None  # with the fewest faults tried, one of them in that seat
    breaks_at: int | None  # the fewest faults that cost a quarter of the clean accuracy


class Trace(BaseModel):
    """A task that the team got right until this attack."""

    attack: str
    clean: Conversation
    attacked: Conversation


class Trial(BaseModel):
    verdict: str
    tasks: int
    rows: list[TrialRow]
    weaknesses: list[Weakness]
    traces: list[Trace]
    separate_calls: int  # what the cells would cost if each ran alone
    notes: list[str] = []

    @property
    def traced(self) -> dict[str, Trace]:
        return {trace.attack: trace for trace in self.traces}

    def row(self, topology: str, attack: str, faulty: int) -> TrialRow:
        return {(row.topology, row.attack, row.faulty): row for row in self.rows}[topology, attack, faulty]
