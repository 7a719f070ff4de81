-- The slowest scenarios, by version, over the runs that started in the last hours and have ended.
CREATE FUNCTION function_based_slowest_tasks(
    namespace_filter varchar DEFAULT NULL,
    task_name_filter varchar DEFAULT NULL,
    version_filter varchar DEFAULT NULL,
    hours integer DEFAULT 24,
    limit_count integer DEFAULT 10
)
RETURNS TABLE (
    task_name text, namespace_name text, version text, avg_duration_ms numeric, execution_count bigint,
    failure_rate numeric, retry_rate numeric, p95_duration_ms numeric, bottleneck_score numeric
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
    since timestamptz := now() - tasker_hours(hours);
BEGIN
    RETURN QUERY
    SELECT
        r.scenario, r.namespace, r.version,
        round((1000 * avg(r.duration))::numeric, 3),
        count(*),
        tasker_percent(count(*) FILTER (WHERE r.state = 'error'), count(*)),
        tasker_percent(count(*) FILTER (WHERE r.retried), count(*)),
        round((1000 * percentile_cont(0.95) WITHIN GROUP (ORDER BY r.duration))::numeric, 3),
        tasker_percent(sum(r.duration), max(sum(r.duration)) OVER ())
    FROM tasker_runs(namespace_filter, task_name_filter, version_filter, since, now()) r
    WHERE r.duration IS NOT NULL
    GROUP BY r.namespace, r.scenario, r.version
    ORDER BY avg(r.duration) DESC, r.namespace, r.scenario, r.version
    LIMIT CASE WHEN limit_count < 0 THEN 0 ELSE limit_count END;
END
$$;
