-- The tasks of one run, to be joined laterally. OFFSET keeps the planner from turning the join around,
-- and reading the tasks of all history first.
CREATE FUNCTION tasker_tasks(of_run bigint)
RETURNS TABLE (
    id bigint, named_task_id integer, state text, "group" text, connection text, weight double precision,
    retryable boolean, try_count integer, timed_out boolean, started_at timestamptz, finished_at timestamptz,
    last_duration double precision, critical_seconds double precision
)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT
        id, named_task_id, state, "group", connection, weight, retryable, try_count, timed_out,
        started_at, finished_at, last_duration, critical_seconds
    FROM monitor_task
    WHERE run_id = of_run
    OFFSET 0
$$;
