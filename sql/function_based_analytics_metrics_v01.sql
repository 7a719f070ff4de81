-- Health, trends and times of the runs that started in a window, and what is in use now.
CREATE FUNCTION function_based_analytics_metrics(start_date timestamptz DEFAULT NULL, hours integer DEFAULT 24)
RETURNS TABLE (
    system_health_score numeric, performance_trends json, task_statistics json, processing_times json,
    resource_utilization json, cache_metadata json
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
    window_start timestamptz := coalesce(start_date, now() - tasker_hours(hours));
    window_end timestamptz := CASE WHEN hours IS NULL THEN now() ELSE window_start + tasker_hours(hours) END;
BEGIN
    RETURN QUERY
    WITH runs AS MATERIALIZED (
        SELECT id, state, duration
        FROM tasker_runs(NULL, NULL, NULL, window_start, window_end)
    ), active AS (
        SELECT count(*) AS runs, count(*) FILTER (WHERE health_status = 'blocked') AS blocked
        FROM get_task_execution_contexts_batch(ARRAY(SELECT id FROM tasker_active_runs))
    )
    SELECT
        trends.system_health_score,
        trends.performance_trends,
        (
            SELECT json_build_object(
                'total', count(*),
                'by_state', json_build_object(
                    'waiting', count(*) FILTER (WHERE state = 'waiting'),
                    'running', count(*) FILTER (WHERE state = 'running'),
                    'finished', count(*) FILTER (WHERE state = 'finished'),
                    'error', count(*) FILTER (WHERE state = 'error'),
                    'cancelled', count(*) FILTER (WHERE state = 'cancelled')
                ),
                'active', active.runs,
                'blocked', active.blocked,
                'blocked_rate', tasker_percent(active.blocked, active.runs)
            )
            FROM runs
        ),
        json_build_object(
            'runs', tasker_spread(ARRAY(SELECT duration FROM runs WHERE state = 'finished')),
            'tasks', tasker_spread(ARRAY(
                SELECT t.last_duration
                FROM runs CROSS JOIN tasker_tasks(runs.id) t
                WHERE tasker_status(t.state) = 'complete'
            ))
        ),
        json_build_object(
            'limits', (
                SELECT coalesce(json_agg(l ORDER BY l.namespace, l.scenario, l.scope, l.name, l.lever), '[]')
                FROM tasker_limits_in_use l
            ),
            'database_connections', json_build_object(
                'used', (SELECT sum(numbackends) FROM pg_stat_database),
                'maximum', current_setting('max_connections')::integer
            )
        ),
        json_build_object(
            'calculated_at', tasker_iso(now()), 'activity_version', tasker_activity_version(), 'ttl_seconds', 90
        )
    FROM tasker_trends(NULL, NULL, NULL, window_start, window_end) trends, active;
END
$$;
