# Deploys every flow to a process work pool on a machine where spanmend is installed, as
# `spanmend serve` serves them. docs/guides/prefect.md has the commands.
name: spanmend

# The flows are imported from the installed package, so there is no code to fetch.
pull: []

definitions:
  pool: &pool
    name: spanmend
    job_variables:
      # Runs are kept here, and relative paths begin here. Without it, a worker would use a
      # temporary folder. $HOME is that of whoever deploys.
      working_dir: "{{ $HOME }}/spanmend"
      env:
        DO_NOT_TRACK: "1"
        PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY: "false"

deployments:
  - {name: replay, entrypoint: spanmend.flows.cases.replay, work_pool: *pool}
  - {name: explain, entrypoint: spanmend.flows.cases.explain, work_pool: *pool}
  - {name: repair, entrypoint: spanmend.flows.cases.repair, work_pool: *pool}
  - {name: fix, entrypoint: spanmend.flows.cases.fix, work_pool: *pool}
  - {name: run, entrypoint: spanmend.flows.cases.run, work_pool: *pool}
  - {name: study-controlled, entrypoint: spanmend.flows.studies.controlled, work_pool: *pool}
  - {name: study-audit, entrypoint: spanmend.flows.studies.audit, work_pool: *pool}
  - {name: learn, entrypoint: spanmend.flows.learning.learn, work_pool: *pool}

  # To explain each night, move the schedule here from repair-inbox.
  - name: explain-inbox
    entrypoint: spanmend.flows.scheduled.explain_inbox
    parameters:
      settings: {inputs: [inbox]}
    schedules: []
    work_pool: *pool

  - name: repair-inbox
    entrypoint: spanmend.flows.scheduled.repair_inbox
    parameters:
      settings: {inputs: [inbox]}
    schedules:
      - {cron: "0 2 * * *", timezone: UTC}
    work_pool: *pool

  - name: replay-corpus
    entrypoint: spanmend.flows.scheduled.replay_corpus
    parameters:
      settings: {inputs: [corpus]}
    schedules:
      - {cron: "0 6 * * *", timezone: UTC}
    work_pool: *pool
