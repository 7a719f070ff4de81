-- How each of these runs stands, and what should happen next.
CREATE FUNCTION get_task_execution_contexts_batch(input_task_ids bigint[])
RETURNS TABLE (
    task_id bigint, named_task_id integer, status text, total_steps bigint, pending_steps bigint,
    in_progress_steps bigint, completed_steps bigint, failed_steps bigint, ready_steps bigint,
    execution_status text, recommended_action text, completion_percentage numeric, health_status text
)
LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET jit = off
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    SELECT
        r.id, r.scenario_id, tasker_status(r.state),
        c.total, c.pending, c.running, c.completed, c.failed, c.ready,
        next.step[1], next.step[2],
        round(100.0 * c.completed / greatest(c.total, 1), 2),
        CASE
            WHEN c.stuck AND c.ready = 0 THEN 'blocked'
            WHEN c.failed > 0 THEN 'recovering'
            ELSE 'healthy'
        END
    FROM monitor_run r
    CROSS JOIN LATERAL (
        SELECT
            count(*) AS total,
            count(*) FILTER (WHERE t.current_state = 'pending') AS pending,
            count(*) FILTER (WHERE t.current_state = 'in_progress') AS running,
            count(*) FILTER (WHERE t.current_state IN ('complete', 'resolved_manually')) AS completed,
            count(*) FILTER (WHERE t.current_state = 'error') AS failed,
            count(*) FILTER (WHERE t.ready_for_execution) AS ready,
            bool_or(t.stuck) AS stuck
        FROM tasker_readiness t
        WHERE t.task_id = r.id
    ) c
    CROSS JOIN LATERAL (
        SELECT CASE
            WHEN c.ready > 0 THEN ARRAY['has_ready_steps', 'execute_ready_steps']
            WHEN c.running > 0 THEN ARRAY['processing', 'wait_for_completion']
            WHEN c.stuck THEN ARRAY['blocked_by_failures', 'handle_failures']
            WHEN c.total > 0 AND c.completed = c.total THEN ARRAY['all_complete', 'finalize_task']
            ELSE ARRAY['waiting_for_dependencies', 'wait_for_dependencies']
        END AS step
    ) next
    WHERE r.id = ANY (input_task_ids)
    ORDER BY r.id;
END
$$;
