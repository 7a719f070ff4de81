-- Counts, rates and averages of the runs that started since a moment.
CREATE FUNCTION get_analytics_metrics_v01(since_timestamp timestamptz DEFAULT now() - interval '1 hour')
RETURNS TABLE (
    active_tasks_count integer, total_namespaces_count integer, unique_task_types_count integer,
    system_health_score numeric, task_throughput integer, completion_count integer, error_count integer,
    completion_rate numeric, error_rate numeric, avg_task_duration numeric, avg_step_duration numeric,
    step_throughput integer, analysis_period_start text, calculated_at text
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
        (SELECT count(*)::integer FROM tasker_active_runs WHERE state = 'running'),
        s.namespaces, s.names,
        round(1 - tasker_percent(w.failed, w.runs) / 100, 6),
        w.runs, w.finished, w.failed,
        tasker_percent(w.finished, w.runs), tasker_percent(w.failed, w.runs),
        round(w.run_seconds::numeric, 6), round(w.attempt_seconds::numeric, 6),
        w.completed, tasker_iso(since_timestamp), tasker_iso(now())
    FROM (
        SELECT
            count(*)::integer AS runs,
            count(*) FILTER (WHERE state = 'finished')::integer AS finished,
            count(*) FILTER (WHERE state = 'error')::integer AS failed,
            avg(duration) FILTER (WHERE state = 'finished') AS run_seconds,
            sum(success_seconds) / nullif(sum(success_count), 0) AS attempt_seconds,
            coalesce(sum(completed_count), 0)::integer AS completed
        FROM monitor_run
        WHERE listed_at >= coalesce(since_timestamp, '-infinity') AND started_at IS NOT NULL
    ) w
    CROSS JOIN (
        SELECT count(DISTINCT namespace)::integer AS namespaces, count(DISTINCT name)::integer AS names
        FROM monitor_scenario
    ) s;
END
$$;
