-- The mean, percentiles and maximum of some seconds, in milliseconds. NULLs are left out.
CREATE FUNCTION tasker_spread(seconds double precision[]) RETURNS json
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT json_build_object(
        'mean_ms', round((1000 * mean)::numeric, 3),
        'p50_ms', round((1000 * at[1])::numeric, 3),
        'p95_ms', round((1000 * at[2])::numeric, 3),
        'p99_ms', round((1000 * at[3])::numeric, 3),
        'max_ms', round((1000 * at[4])::numeric, 3)
    )
    FROM (
        SELECT avg(s) AS mean, percentile_cont(ARRAY[0.5, 0.95, 0.99, 1]) WITHIN GROUP (ORDER BY s) AS at
        FROM unnest(seconds) s
    ) figures
$$;
