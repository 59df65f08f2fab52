"""Small tau2 tasks written for these tests, on the databases that tau2 ships."""

ADDRESS = {"address1": "1 Elm St", "address2": "", "state": "OR", "country": "USA", "zip": "97000"}


def call(name, caller="assistant", **arguments):
    return {"kind": "tool_call", "name": name, "arguments": arguments, "caller": caller}


def move_to(city):
    return call("modify_user_address", user_id="noah_brown_6181", city=city, **ADDRESS)


def tau2_case(domain, steps, gold, *, basis=("DB",), initial=(), criteria=None, **environment):
    actions = [
        {
            "action_id": str(i),
            "name": a["name"],
            "arguments": a["arguments"],
            "requestor": a["caller"],
        }
        for i, a in enumerate(gold)
    ]
    task = {
        "id": "test",
        "user_scenario": {"instructions": "A test."},
        "initial_state": {"initialization_actions": list(initial)},
        "evaluation_criteria": {
            "actions": actions,
            "reward_basis": list(basis),
            **(criteria or {}),
        },
    }
    return {
        "id": "case",
        "environment": {"kind": "tau2", "domain": domain, "task": task, **environment},
        "steps": [{"action": step} for step in steps],
    }


def phone_case(steps, gold, **options):
    """The user's phone is in airplane mode, and should not be."""
    initial = [
        {
            "env_type": "user",
            "func_name": "set_user_info",
            "arguments": {"name": "John Smith", "phone_number": "555-123-2002"},
        },
        {"env_type": "user", "func_name": "turn_airplane_mode_on", "arguments": {}},
    ]
    connected = {
        "env_type": "user",
        "func_name": "assert_service_status",
        "arguments": {"expected_status": "connected"},
    }
    options = {"basis": ["ENV_ASSERTION"], **options}
    return tau2_case(
        "telecom", steps, gold, initial=initial, criteria={"env_assertions": [connected]}, **options
    )
