-- A number that changes with every committed write. Writers stamp the scenario that they have locked
-- anyway, so they never queue for a shared counter. It stays below 2^53, which JSON readers keep exact.
CREATE FUNCTION tasker_activity_version() RETURNS bigint
LANGUAGE sql STABLE PARALLEL SAFE AS $$
    SELECT (coalesce(sum(extract(epoch FROM changed_at) * 1000000), 0) % 9007199254740992)::bigint
    FROM monitor_scenario
$$;
