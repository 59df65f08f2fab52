# Deploys the flow `repair` to a process work pool on a machine where spanmend is installed.
# docs/prefect.md has the commands.
name: spanmend

# The flow is imported from the installed package, so there is no code to fetch.
pull: []

deployments:
  - name: repair
    description: Find the shortest span of steps that repairs each failed run.
    entrypoint: spanmend.flows.cases.repair
    parameters:
      settings:
        inputs: ["~/spanmend/inbox"]
        # A worker runs each flow in a temporary folder, so runs need a place of their own.
        run_store_block: default
    work_pool:
      name: spanmend
