"""The logs of agents that call a team's own tools. No tool's meaning is known here."""
