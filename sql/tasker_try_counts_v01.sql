-- How many tasks took how many tries, over the same runs as function_based_slowest_steps.
CREATE FUNCTION tasker_try_counts(namespace_filter text, name_filter text, version_filter text, hours integer)
RETURNS TABLE (
    namespace text, scenario text, version text, task text, tries integer, tasks bigint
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
    SELECT s.namespace, s.name, g.version, n.name, g.try_count, g.tasks
    FROM (
        SELECT t.named_task_id, r.version, t.try_count, count(*) AS tasks
        FROM tasker_runs(namespace_filter, name_filter, version_filter, since, now()) r
        CROSS JOIN tasker_tasks(r.id) t
        WHERE r.duration IS NOT NULL AND t.try_count > 0
        GROUP BY t.named_task_id, r.version, t.try_count
    ) g
    JOIN monitor_namedtask n ON n.id = g.named_task_id
    JOIN monitor_scenario s ON s.id = n.scenario_id;
END
$$;
