-- Each task's longest chain from a root. The write path finds it while it checks the graph for cycles.
CREATE FUNCTION calculate_dependency_levels(input_task_id bigint)
RETURNS TABLE (
    workflow_step_id bigint, dependency_level integer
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
    SELECT id, level FROM monitor_task WHERE run_id = input_task_id ORDER BY level, id;
END
$$;
