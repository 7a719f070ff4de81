-- The longest single runs that started since a moment.
CREATE FUNCTION get_slowest_tasks_v01(
    since_timestamp timestamptz DEFAULT now() - interval '24 hours',
    limit_count integer DEFAULT 10,
    namespace_filter varchar DEFAULT NULL,
    task_name_filter varchar DEFAULT NULL,
    version_filter varchar DEFAULT NULL
)
RETURNS TABLE (
    task_id bigint, task_name text, namespace_name text, version text, duration_seconds numeric,
    step_count integer, completed_steps integer, error_steps integer, created_at timestamptz,
    completed_at timestamptz, initiator text, source_system text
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
BEGIN
    RETURN QUERY
    SELECT
        r.id, r.scenario, r.namespace, r.version, round(r.elapsed::numeric, 6), r.task_count,
        r.completed_count, r.error_count, r.started_at, r.finished_at, r.initiator, r.source_system
    FROM tasker_runs(namespace_filter, task_name_filter, version_filter, coalesce(since_timestamp, '-infinity')) r
    WHERE r.elapsed IS NOT NULL
    ORDER BY r.elapsed DESC, r.id
    LIMIT CASE WHEN limit_count < 0 THEN 0 ELSE limit_count END;
END
$$;
