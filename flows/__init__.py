"""Flows: they compose tasks and hold no logic."""

import os

# Prefect reads these when it is imported, which importing any flow leads to.
os.environ["DO_NOT_TRACK"] = "1"
os.environ["PREFECT_SERVER_ANALYTICS_ENABLED"] = "false"
os.environ["PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY"] = "false"
