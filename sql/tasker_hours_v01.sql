-- A window's length. NULL means all history, and so does anything long enough to overflow a time.
CREATE FUNCTION tasker_hours(hours integer) RETURNS interval
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS $$
    SELECT make_interval(hours => greatest(least(hours, 3000000), 0))
$$;
