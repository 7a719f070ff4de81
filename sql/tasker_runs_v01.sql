-- The runs that started from `since` until just before `until`; or with `by_end`, that had not ended
-- before `since`. A NULL filter means all. It has no settings, so that it is planned within its caller.
CREATE FUNCTION tasker_runs(
    namespace_filter text, name_filter text, version_filter text,
    since timestamptz, until timestamptz DEFAULT 'infinity', by_end boolean DEFAULT false
)
RETURNS TABLE (
    id bigint, scenario_id integer, namespace text, scenario text, version text, state text,
    started_at timestamptz, finished_at timestamptz, duration double precision, elapsed double precision,
    dependencies_known boolean, retried boolean, task_count integer, completed_count integer,
    error_count integer, initiator text, source_system text
)
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT
        r.id, r.scenario_id, s.namespace, s.name, r.version, r.state, r.started_at, r.finished_at, r.duration,
        -- A stale run is measured up to its last sign of life.
        CASE WHEN r.finished_at IS NOT NULL THEN r.duration ELSE greatest(
            date_part('epoch', CASE WHEN r.stale_at <= now() THEN r.heard_at ELSE now() END - r.started_at), 0
        ) END,
        r.dependencies_known, r.retried, r.task_count, r.completed_count,
        coalesce((r.task_states -> 'error')::integer, 0), r.initiator, r.source_system
    FROM (
        -- `listed_at` is the start, and is indexed. OFFSET keeps the other conditions from choosing an index.
        SELECT * FROM monitor_run
        WHERE CASE
            WHEN by_end THEN finished_at >= since OR finished_at IS NULL
            ELSE listed_at >= since AND listed_at < until
        END
        OFFSET 0
    ) r
    LEFT JOIN monitor_scenario s ON s.id = r.scenario_id
    WHERE r.started_at IS NOT NULL
        AND (namespace_filter IS NULL OR s.namespace = namespace_filter)
        AND (name_filter IS NULL OR s.name = name_filter)
        AND (version_filter IS NULL OR r.version = version_filter)
$$;
