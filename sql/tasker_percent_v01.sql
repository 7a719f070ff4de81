-- A rate from 0 to 100, which is 0 of nothing.
CREATE FUNCTION tasker_percent(part double precision, whole double precision) RETURNS numeric
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT CASE WHEN whole > 0 THEN round((100 * part / whole)::numeric, 4) ELSE 0 END
$$;
