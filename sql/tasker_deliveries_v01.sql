-- Each milestone of each scenario at each of its deadlines. This view is public.
CREATE VIEW tasker_deliveries AS
SELECT
    d.id, s.namespace, s.name AS scenario, s.owners, s.tags, d.milestone, d.date, d.deadline, d.timezone,
    -- The clock alone makes it late, even while no console is running.
    CASE WHEN d.ended_at IS NULL AND d.status <> 'excused' AND d.deadline < now() THEN 'late' ELSE d.status END
        AS status,
    d.planned_at, d.reached_at, date_part('epoch', d.deadline - d.reached_at) AS margin, d.run_id AS run,
    d.cause, d.cause_kind, nullif(d.excused_by, '') AS excused_by, nullif(d.excuse, '') AS excuse, d.corrected_at,
    (
        WITH runs AS (
            SELECT c.run_id, c.at, c.note FROM analytics_delivery_expected e
            JOIN analytics_countedrun c ON c.expected_id = e.expectedrun_id WHERE e.delivery_id = d.id
        )
        SELECT coalesce(jsonb_agg(notes ORDER BY at), '[]') FROM (
            SELECT at, who, text FROM analytics_note WHERE delivery_id = d.id
            UNION ALL SELECT n.at, who, text FROM analytics_note n JOIN runs USING (run_id)
            UNION ALL SELECT at, 'its source' AS who, note FROM runs WHERE note <> ''
        ) notes
    ) AS notes
FROM analytics_delivery d JOIN monitor_scenario s ON s.id = d.scenario_id;
