"""All that we ask of Dagster."""

OLDEST = "1.13"
FAILED = "__typename ... on PythonError {message}"
RUN = """
    id jobName status creationTime startTime endTime rootRunId pipelineSnapshotId allPools tags {key value}
    repositoryOrigin {repositoryName repositoryLocationName} assetSelection {path} solidSelection
"""
LISTED = f"{FAILED} ... on Runs {{results {{{RUN}}}}}"
RUNS = f"""query Runs($filter: RunsFilter, $cursor: String, $limit: Int) {{
    runsOrError(filter: $filter, cursor: $cursor, limit: $limit) {{{LISTED}}}
}}"""
FAMILY = f"""query Family($root: String!, $ids: [String]) {{
    first: runsOrError(filter: {{runIds: $ids}}) {{{LISTED}}}
    again: runsOrError(filter: {{tags: [{{key: "dagster/root_run_id", value: $root}}]}}) {{{LISTED}}}
}}"""
PLAN = f"""query Plan($run: ID!) {{
    runOrError(runId: $run) {{{FAILED} ... on Run {{
        runConfig executionPlan {{steps {{key metadata {{key value}} inputs {{dependsOn {{key}}}}}}}}
    }}}}
}}"""
POOLS = f"""query Pools($snapshot: String!) {{
    pipelineSnapshotOrError(snapshotId: $snapshot) {{{FAILED} ... on PipelineSnapshot {{
        solidHandles {{handleID solid {{definition {{... on SolidDefinition {{pool}}}}}}}}
    }}}}
}}"""
EVENTS = f"""query Events($run: ID!, $cursor: String) {{
    logsForRun(runId: $run, afterCursor: $cursor, limit: 1000) {{{FAILED} ... on EventConnection {{
        cursor hasMore events {{
            __typename
            ... on MessageEvent {{stepKey timestamp message level}}
            ... on ErrorEvent {{error {{message stack errorChain {{error {{message stack}}}}}}}}
            ... on ExecutionStepUpForRetryEvent {{secondsToWait}}
            ... on LogsCapturedEvent {{fileKey stepKeys}}
        }}
    }}}}
}}"""
OUTPUT = "query Output($key: [String!]!) {capturedLogs(logKey: $key) {stdout stderr}}"
OTHERS = f"{FAILED} ... on Runs {{results {{{RUN} stepStats {{stepKey attempts {{startTime endTime}}}}}}}}"
BESIDE = f"""query Beside($since: Float!, $until: Float!) {{
    going: runsOrError(filter: {{statuses: [STARTED], createdBefore: $until}}, limit: 100) {{{OTHERS}}}
    ended: runsOrError(filter: {{updatedAfter: $since, createdBefore: $until}}, limit: 100) {{{OTHERS}}}
}}"""
TICK = """query Tick($of: InstigationSelector!, $tick: ID!) {
    instigationStateOrError(instigationSelector: $of) {
        ... on InstigationState {tick(tickId: $tick) {timestamp cursor runIds originRunIds}}
    }
}"""
MATERIALIZED = """query Materialized($asset: AssetKeyInput!, $before: String!) {
    assetOrError(assetKey: $asset) {
        ... on Asset {assetMaterializations(beforeTimestampMillis: $before, limit: 1) {runId stepKey}}
    }
}"""
WORKSPACE = f"""query Workspace {{
    instance {{concurrencyLimits {{concurrencyKey limit}} poolConfig {{poolGranularity defaultPoolLimit}}}}
    workspaceOrError {{... on Workspace {{locationEntries {{name locationOrLoadError {{__typename}}}}}}}}
    repositoriesOrError {{{FAILED} ... on RepositoryConnection {{nodes {{
        location {{name}}
        pipelines {{name owners {{... on UserDefinitionOwner {{email}} ... on TeamDefinitionOwner {{team}}}}}}
        assetNodes {{
            assetKey {{path}} opNames jobNames groupName
            owners {{... on UserAssetOwner {{email}} ... on TeamAssetOwner {{team}}}}
        }}
        sensors {{name metadata {{assetKeys {{path}}}}}}
        schedules {{
            name pipelineName cronSchedule executionTimezone scheduleState {{status}}
            futureTicks(limit: 1) {{results {{timestamp}}}}
        }}
    }}}}}}
}}"""


def news(runs: int) -> str:
    """Whether each of so many runs has an event after its cursor. A step is no change of its run."""
    variables = ", ".join(f"$run{it}: ID!, $cursor{it}: String" for it in range(runs))
    fields = " ".join(
        f"run{it}: logsForRun(runId: $run{it}, afterCursor: $cursor{it}, limit: 1)"
        " {... on EventConnection {events {__typename}}}"
        for it in range(runs)
    )
    return f"query News({variables}) {{{fields}}}"
