"""The work that is done on a schedule, without Prefect: an inbox of logs, and a fixed corpus."""
