-- Runs that are waiting or running, and whose source has not gone silent.
-- OFFSET keeps the planner on their index, whatever order a caller would like them in.
CREATE VIEW tasker_active_runs AS
SELECT id, scenario_id, state, details
FROM monitor_run
WHERE state IN ('waiting', 'running') AND coalesce(stale_at, 'infinity') > now()
OFFSET 0;
