-- Our state of a run or a task, in the words of the functions' signatures.
CREATE FUNCTION tasker_status(state text) RETURNS text
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE
        WHEN state IN ('finished', 'warning', 'skipped') THEN 'complete'
        WHEN state IN ('waiting', 'held') THEN 'pending'
        WHEN state = 'running' THEN 'in_progress'
        WHEN state = 'resolved' THEN 'resolved_manually'
        ELSE state
    END
$$;
