-- The slowest tasks of scenarios, over the runs that started in the last hours and have ended.
CREATE FUNCTION function_based_slowest_steps(
    task_name_filter varchar DEFAULT NULL,
    namespace_filter varchar DEFAULT NULL,
    version_filter varchar DEFAULT NULL,
    hours integer DEFAULT 24,
    limit_count integer DEFAULT 10
)
RETURNS TABLE (
    step_name text, task_name text, namespace_name text, avg_duration_ms numeric, execution_count bigint,
    retry_rate numeric, timeout_rate numeric, p95_duration_ms numeric, dependency_impact numeric,
    optimization_score numeric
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
        n.name, s.name, s.namespace, round((1000 * g.mean)::numeric, 3), g.executions,
        tasker_percent(g.retried, g.executions), tasker_percent(g.timed_out, g.executions),
        round((1000 * g.p95)::numeric, 3),
        -- Without known dependencies there is no path to have lain on, which is not the same as lying on none.
        CASE WHEN g.with_a_path > 0 THEN tasker_percent(g.critical, g.with_a_path) END,
        CASE WHEN g.with_a_path > 0 THEN tasker_percent(g.critical_seconds, g.most_critical_seconds) END
    FROM (
        SELECT
            t.named_task_id,
            avg(t.last_duration) AS mean,
            percentile_cont(0.95) WITHIN GROUP (ORDER BY t.last_duration) AS p95,
            count(*) AS executions,
            count(*) FILTER (WHERE t.try_count > 1) AS retried,
            count(*) FILTER (WHERE t.timed_out) AS timed_out,
            count(*) FILTER (WHERE r.dependencies_known) AS with_a_path,
            count(t.critical_seconds) AS critical,
            coalesce(sum(t.critical_seconds), 0) AS critical_seconds,
            max(sum(t.critical_seconds)) OVER () AS most_critical_seconds
        FROM tasker_runs(namespace_filter, task_name_filter, version_filter, since, now()) r
        CROSS JOIN tasker_tasks(r.id) t
        WHERE r.duration IS NOT NULL AND t.try_count > 0
        GROUP BY t.named_task_id
        ORDER BY mean DESC NULLS LAST, t.named_task_id
        LIMIT CASE WHEN limit_count < 0 THEN 0 ELSE limit_count END
    ) g
    JOIN monitor_namedtask n ON n.id = g.named_task_id
    JOIN monitor_scenario s ON s.id = n.scenario_id
    ORDER BY g.mean DESC NULLS LAST, g.named_task_id;
END
$$;
