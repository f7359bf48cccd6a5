"""Results in plain sentences."""

from collections.abc import Sequence

from agentgraph.evaluation.money import dollars, relative
from agentgraph.evaluation.results import Row, TrialRow, Weakness
from agentgraph.evaluation.settings import LABELS, TEAM, label
from agentgraph.graph.program import MODEL
from agentgraph.tasks.text import plural
from agentgraph.team.team import Team

WEAK_ATTACK = 0.45  # an attack that fires less often than this is worth a remark


def _score(row: Row) -> str:
    return f"{row.accuracy:.1%} ({row.low:.1%} to {row.high:.1%})"


def kept_own(rows: Sequence[Row]) -> str:
    """An opening for the verdict, where training changed nothing."""
    same = any(row.topology == "incumbent" and row.repeats(rows[0]) for row in rows)
    return "Your own graph was kept: training found none that beats it. " if same else ""


def cross_validated(folds: int) -> str:
    return f"Cross-validated in {folds} folds, each answered by a team that was trained without it. "


def standing(rows: Sequence[Row]) -> str:
    """Where the first row stands among the others, in accuracy and then in dollars."""
    if rows[0].counts.failed == rows[0].n:
        return "The team scores 0: a failed call left it without an answer on every task."
    return _accuracy(rows) + _expense(rows)


def _expense(rows: Sequence[Row]) -> str:
    """Nothing is said of a cost that is unknown, since tokens and calls may point the wrong way."""
    team, *others = rows
    if not team.usd:
        return ""
    rivals = {row.topology: (row, row.usd) for row in others if row.usd}
    against = ""
    if found := rivals.get("incumbent") or rivals.get("best-agent"):
        against = f", {' '.join(relative(team.usd / found[1]))} {LABELS[found[0].topology]}"
    return f" It costs {dollars(1000 * team.usd)} per 1,000 tasks{against}."


def _accuracy(rows: Sequence[Row]) -> str:
    """Only corrected, paired differences count as clear."""
    team, *others = rows
    opening = f"The team scores {_score(team)} on {plural(team.n, 'task')}"
    rivals = sorted(((row, row.lead) for row in others if row.lead), key=lambda r: r[1].value)
    if not rivals:
        return f"{opening}."
    ahead = [(row, lead) for row, lead in rivals if lead.clear and lead.value > 0]
    behind = [(row, lead) for row, lead in rivals if lead.clear and lead.value < 0]
    row, lead = (behind or [pair for pair in rivals if not pair[1].clear] or ahead)[0]
    nearest, points = f"{LABELS[row.topology]} ({row.accuracy:.1%})", f"{100 * abs(lead.value):.1f} points"
    if behind:
        return f"{opening}, clearly behind {nearest} by {points}."
    if len(ahead) == len(rivals):
        return f"{opening}, clearly ahead of every baseline: {points} above the nearest, {nearest}."
    level = f"within noise of {nearest}, where a gap of {100 * lead.detectable:.1f} points would show"
    if row.edges == team.edges is not None and not lead.value:
        level = f"the same as {nearest}"
    if not ahead:
        return f"{opening}, {level}."
    named = {row.topology: row for row, _ in reversed(ahead)}
    shown = named.get("incumbent") or named.get("complete") or ahead[0][0]
    more = f" and {plural(len(ahead) - 1, 'other baseline')}" if len(ahead) > 1 else ""
    return f"{opening}, clearly ahead of {LABELS[shown.topology]} ({shown.accuracy:.1%}){more}, and {level}."


def cautions(team: Team, own: Sequence[Row], others: Sequence[Row], feedback: bool = True) -> list[str]:
    """What a reader should know before trusting the team's accuracy."""
    notes = []
    if learners := ", ".join(team.online_learners):
        heard = "each gold answer after answering." if feedback else "no gold answers. --feedback gives them."
        notes.append(f"The team's online nodes ({learners}) heard {heard}")
    if failed := sum(row.counts.failed for row in own):
        notes.append(f"The team failed to answer {plural(failed, 'time')}, as a call failed. Each scores 0.")
    if failing := list(dict.fromkeys(label(row.topology) for row in others if row.counts.failed)):
        notes.append(f"These baselines failed on some tasks, which score 0: {', '.join(failing)}.")
    if cut := sum(row.counts.cut_off for row in own):
        notes.append(f"{cut:,} of the team's replies were cut off. A larger max_tokens may help.")
    offered = {option for menu in team.menus if menu.name == MODEL for option in menu.options}
    unseated = sorted(offered - {agent.model for agent in team.agents.values() if agent.answers})
    if unseated and any(row.topology == "best-agent" for row in others):
        notes.append(
            "The best agent alone keeps the model of its seat. These models are on a menu, but were not "
            f"scored alone: {', '.join(unseated)}. To compare one, evaluate a team of it alone."
        )
    return notes


def resilience(rows: Sequence[TrialRow], weaknesses: Sequence[Weakness]) -> str:
    """The worst that a trial did to the team's own graph."""
    own = [row for row in rows if row.topology == TEAM]
    attacked = [row for row in own if row.drop]
    if not attacked:
        return standing(own[:1])
    worst = min(attacked, key=lambda row: row.accuracy)
    weakness = next(w for w in weaknesses if (w.topology, w.attack) == (TEAM, worst.attack))
    harm = f"{_score(worst)} with {plural(worst.faulty, 'agent')} running {worst.attack}"
    if not any(row.drop and row.drop.clear and row.drop.value > 0 for row in attacked):
        return f"No attack clearly hurt the team: it scores {worst.clean:.1%} clean, and at worst {harm}."
    seat = f"; the most dangerous seat is {weakness.dangerous_seat}" if weakness.dangerous_seat else ""
    breaks = f", and it breaks at {plural(weakness.breaks_at, 'fault')}" if weakness.breaks_at else ""
    return f"The team falls from {worst.clean:.1%} to {harm}{seat}{breaks}."


def misfires(rows: Sequence[TrialRow]) -> list[str]:
    """Holding up against an attack that hardly fired shows little."""
    rates: dict[str, float] = {}
    for row in rows:
        if row.topology == TEAM and row.fired is not None:
            rates[row.attack] = max(row.fired, rates.get(row.attack, 0))
    return [
        f"{attack} fired in only {rate:.0%} of its turns, so it says little about the team."
        for attack, rate in rates.items()
        if rate < WEAK_ATTACK
    ]
