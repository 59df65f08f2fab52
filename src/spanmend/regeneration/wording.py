"""What regenerating showed, in plain words. It never says that a step was to blame."""

from spanmend.records.regeneration import Regeneration
from spanmend.records.search import Repair
from spanmend.text import count, name_numbers

_WHO = {"model": "the model", "planner": "the planner, an oracle,"}


def describe_regeneration(done: Regeneration, repair: Repair | None, steps: int) -> str:
    who = _WHO[done.policy]
    made = [each for trial in done.trials for each in trial.rollouts]
    if repair is None:
        tried = {each.kept for each in made}
        prefixes = f" Steps kept: {name_numbers(tuple(sorted(tried)))}." if tried else ""
        cap = done.stopped or "the end of its budget or its prefixes"
        return f"Nothing that {who} did recovered the run before {cap}.{prefixes}"
    kept, added = repair.start - 1, count(len(repair.replacement), "new action")
    place = f"after step {kept} of {steps}" if kept else "from the start, with no step kept"
    said = f"Going on {place}, {who} recovered the run with {added}."
    if not repair.replacement:
        said = f"The check passed already after step {kept} of {steps}, and {who} added nothing."
    failed = {each.kept for each in made if each.recovered is False and not each.cut_short}
    if open_ := len(set(range(kept + 1, steps + 1)) - failed):
        return f"{said} {open_} of the longer prefixes went untried, unjudged or cut short."
    return f"{said} It did not recover from any longer prefix." if kept < steps else said


def regeneration_facts(done: Regeneration) -> list[tuple[str, str]]:
    tokens = f" and {done.token_budget} tokens" if done.token_budget else ""
    budget = f"{done.step_budget} steps{tokens} a method, at most {done.max_steps} from one prefix"
    facts = [("policy", _WHO[done.policy].rstrip(",")), ("budget", budget)]
    if done.route:
        facts.append(("router", f"{done.route.choice}: {done.route.why}"))
    words = {True: "recovered", False: "failed", None: "not judged"}
    for trial in done.trials:
        each = (f"{r.kept} kept and {r.steps} new, {words[r.recovered]}" for r in trial.rollouts)
        name = f"{trial.method} {trial.sample}" if done.samples > 1 else trial.method
        facts.append((name, "; ".join(each) or "no prefix to try"))
    return facts
