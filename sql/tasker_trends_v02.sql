-- The health of a window's runs, and the runs of the 1, 4 and 24 hours before its end.
CREATE FUNCTION tasker_trends(
    namespace_filter text, name_filter text, version_filter text, window_start timestamptz, window_end timestamptz,
    scenario_ids integer[] DEFAULT NULL
)
RETURNS TABLE (
    system_health_score numeric, performance_trends json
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
        max(100 - s.error_rate) FILTER (WHERE s.name = 'window'),
        json_object_agg(s.name, json_build_object(
            'throughput', s.runs,
            'completion_rate', s.completion_rate,
            'error_rate', s.error_rate,
            'avg_duration_ms', round((1000 * s.seconds)::numeric, 3)
        ) ORDER BY s.since DESC) FILTER (WHERE s.name <> 'window')
    FROM (
        SELECT
            span.name, span.since, count(r.id) AS runs,
            tasker_percent(count(*) FILTER (WHERE r.state = 'finished'), count(r.id)) AS completion_rate,
            tasker_percent(count(*) FILTER (WHERE r.state = 'error'), count(r.id)) AS error_rate,
            avg(r.duration) FILTER (WHERE r.state = 'finished') AS seconds
        FROM (
            SELECT hours || 'h', window_end - tasker_hours(hours) FROM (VALUES (1), (4), (24)) spans (hours)
            UNION ALL SELECT 'window', window_start
        ) span (name, since)
        LEFT JOIN tasker_runs(namespace_filter, name_filter, version_filter, span.since, window_end) r
            ON scenario_ids IS NULL OR r.scenario_id = ANY (scenario_ids)
        GROUP BY span.name, span.since
    ) s;
END
$$;
