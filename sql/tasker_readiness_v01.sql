-- The one place that says whether a task may start, and whether it is stuck.
CREATE VIEW tasker_readiness AS
SELECT
    t.id AS workflow_step_id,
    t.run_id AS task_id,
    t.named_task_id AS named_step_id,
    n.name,
    tasker_status(t.state) AS current_state,
    facts.dependencies_satisfied,
    verdict.retry_eligible,
    t.state IN ('waiting', 'error') AND facts.dependencies_satisfied AND verdict.retry_eligible
        AND r.state <> 'cancelled' AS ready_for_execution,
    t.last_failure_at,
    CASE WHEN facts.backoff_end > now() AND facts.try_left THEN facts.backoff_end END AS next_retry_at,
    t.total_parents,
    t.completed_parents,
    t.try_count AS attempts,
    t.retry_limit,
    t.backoff_seconds AS backoff_request_seconds,
    t.last_attempted_at,
    t.state = 'cancelled' OR (t.state = 'error' AND NOT facts.try_left) AS stuck
FROM monitor_task t
JOIN monitor_run r ON r.id = t.run_id
-- A left join, so that the planner drops it where no name is asked for.
LEFT JOIN monitor_namedtask n ON n.id = t.named_task_id
CROSS JOIN LATERAL (
    SELECT
        t.completed_parents = t.total_parents AS dependencies_satisfied,
        t.try_count < t.retry_limit AND (t.retryable OR t.try_count = 0) AS try_left,
        -- A later attempt ends the backoff. The exponent is capped first, so that nothing overflows.
        CASE WHEN t.last_failure_at = t.last_attempted_at AND t.state IN ('error', 'waiting', 'held') THEN
            t.last_failure_at
                + coalesce(t.backoff_seconds, least(1 << least(t.try_count, 5), 30)) * interval '1 second'
        END AS backoff_end
) facts
CROSS JOIN LATERAL (
    SELECT facts.try_left AND (facts.backoff_end > now()) IS NOT TRUE AS retry_eligible
) verdict;
