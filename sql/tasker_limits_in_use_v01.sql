-- What runs now against each limit and load. A mirrored run's limits describe that run alone,
-- so the capacity is the sum over a scenario's active runs.
CREATE VIEW tasker_limits_in_use AS
SELECT s.namespace, s.name AS scenario, g.scope, g.name, g.lever, g.runs, g.used, g.capacity
FROM (
    SELECT
        r.scenario_id, place.scope, place.name, lever.name AS lever,
        count(*) AS runs, sum(lever.used) AS used, sum(lever.value::double precision) AS capacity
    FROM tasker_active_runs r
    CROSS JOIN LATERAL (
        SELECT 'run', NULL, r.details
        UNION ALL SELECT 'group', key, value FROM jsonb_each(r.details -> 'groups')
        UNION ALL SELECT 'connection', key, value FROM jsonb_each(r.details -> 'connections')
    ) place (scope, name, levers)
    CROSS JOIN LATERAL (
        SELECT count(*) AS tasks, coalesce(sum(t.weight), 0) AS weight
        FROM tasker_tasks(r.id) t
        WHERE t.state = 'running'
            AND CASE place.scope
                WHEN 'group' THEN t."group" = place.name
                WHEN 'connection' THEN t.connection = place.name
                ELSE true
            END
    ) running
    CROSS JOIN LATERAL (
        VALUES ('limit', place.levers -> 'limit', running.tasks), ('load', place.levers -> 'load', running.weight)
    ) lever (name, value, used)
    WHERE r.details IS NOT NULL AND lever.value IS NOT NULL
    GROUP BY r.scenario_id, place.scope, place.name, lever.name
) g
JOIN monitor_scenario s ON s.id = g.scenario_id;
