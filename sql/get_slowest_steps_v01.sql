-- The longest single tasks that started since a moment, and are completed.
CREATE FUNCTION get_slowest_steps_v01(
    since_timestamp timestamptz DEFAULT now() - interval '24 hours',
    limit_count integer DEFAULT 10,
    namespace_filter varchar DEFAULT NULL,
    task_name_filter varchar DEFAULT NULL,
    version_filter varchar DEFAULT NULL
)
RETURNS TABLE (
    workflow_step_id bigint, task_id bigint, step_name text, task_name text, namespace_name text,
    version text, duration_seconds numeric, attempts integer, created_at timestamptz,
    completed_at timestamptz, retryable boolean, step_status text
)
LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET jit = off
SET plan_cache_mode = force_custom_plan
SET enable_seqscan = off
SET enable_hashjoin = off
SET enable_mergejoin = off
SET max_parallel_workers_per_gather = 0
AS $$
#variable_conflict use_column
DECLARE
    since timestamptz := coalesce(since_timestamp, '-infinity');
BEGIN
    RETURN QUERY
    SELECT
        t.id, t.run_id, n.name, t.scenario, t.namespace, t.version, round(t.last_duration::numeric, 6),
        t.try_count, t.started_at, t.finished_at, t.retryable, tasker_status(t.state)
    FROM (
        SELECT
            t.id, r.id AS run_id, t.named_task_id, r.scenario, r.namespace, r.version, t.last_duration,
            t.try_count, t.started_at, t.finished_at, t.retryable, t.state
        -- The run of such a task may have started earlier, but it cannot have ended earlier.
        FROM tasker_runs(namespace_filter, task_name_filter, version_filter, since, by_end => true) r
        CROSS JOIN tasker_tasks(r.id) t
        WHERE t.started_at >= since
            AND t.last_duration IS NOT NULL
            AND tasker_status(t.state) IN ('complete', 'resolved_manually')
        ORDER BY t.last_duration DESC, t.id
        LIMIT CASE WHEN limit_count < 0 THEN 0 ELSE limit_count END
    ) t
    JOIN monitor_namedtask n ON n.id = t.named_task_id
    ORDER BY t.last_duration DESC, t.id;
END
$$;
