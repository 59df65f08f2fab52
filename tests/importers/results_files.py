"""A tau2 results file written for these tests."""


def calls(role, *ids_and_names):
    tool_calls = [{"id": id, "name": name, "arguments": {}} for id, name in ids_and_names]
    return {"role": role, "content": None, "tool_calls": tool_calls}


def reply(id, content, error=False):
    return {"role": "tool", "id": id, "content": content, "error": error}


def simulation(id, *messages, **reward):
    return {
        "id": id,
        "task_id": "7",
        "termination_reason": "user_stop",
        "reward_info": {"reward": 0.0, **reward},
        "messages": list(messages),
    }


def results(*simulations, agent="llm_agent", domain="telecom"):
    task = {
        "id": "7",
        "user_scenario": {"instructions": {"reason_for_call": "No signal.", "known_info": None}},
        "evaluation_criteria": {"actions": [{"name": "reboot_device", "arguments": {}}]},
    }
    info = {
        "agent_info": {"implementation": agent},
        "user_info": {"implementation": "user_simulator"},
        "environment_info": {"domain_name": domain},
    }
    return {"info": info, "tasks": [task], "simulations": list(simulations)}
