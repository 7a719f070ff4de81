-- Whether each task of a run may start; or only the tasks in `step_ids`.
CREATE FUNCTION get_step_readiness_status(input_task_id bigint, step_ids bigint[] DEFAULT NULL)
RETURNS TABLE (
    workflow_step_id bigint, task_id bigint, named_step_id integer, name text, current_state text,
    dependencies_satisfied boolean, retry_eligible boolean, ready_for_execution boolean,
    last_failure_at timestamptz, next_retry_at timestamptz, total_parents integer, completed_parents integer,
    attempts integer, retry_limit integer, backoff_request_seconds integer, last_attempted_at timestamptz
)
LANGUAGE plpgsql STABLE
SET search_path FROM CURRENT
SET jit = off
SET plan_cache_mode = force_generic_plan
SET enable_seqscan = off
AS $$
#variable_conflict use_column
BEGIN
    -- Two queries, so that a few tasks of a large run cost what they would in a small one.
    IF step_ids IS NULL THEN
        RETURN QUERY SELECT * FROM get_step_readiness_status_batch(ARRAY[input_task_id]);
        RETURN;
    END IF;
    RETURN QUERY
    SELECT
        workflow_step_id, task_id, named_step_id, name, current_state, dependencies_satisfied, retry_eligible,
        ready_for_execution, last_failure_at, next_retry_at, total_parents, completed_parents, attempts,
        retry_limit, backoff_request_seconds, last_attempted_at
    FROM (SELECT * FROM tasker_readiness WHERE workflow_step_id = ANY (step_ids) OFFSET 0) asked
    WHERE task_id = input_task_id
    ORDER BY workflow_step_id;
END
$$;
