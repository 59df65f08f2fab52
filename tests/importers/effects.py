from tests.helpers import replay


def assert_ends_with(folder, case, command, output):
    """In a real sandbox, every step goes as recorded, and then the command prints this."""
    document = case.model_dump(mode="json")
    document["steps"].append({"action": command, "output": output})
    summary = replay(folder, document).replay
    assert (summary.steps, summary.divergences) == (len(case.steps) + 1, ())


def told(case):
    return [(str(step.action), step.exit_code, step.output) for step in case.steps]


def left_out(case):
    return list(map(str, case.not_replayed))


def spoken(case):
    """Gives the agent's words before each step, and then its claim."""
    return [*(step.said for step in case.steps), case.claim]
