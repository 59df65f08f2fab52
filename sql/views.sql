-- It counts the cases by how they ended.
CREATE VIEW endings AS
SELECT coalesce(ended, 'unfinished') AS ended, count(*) AS cases
FROM cases GROUP BY ALL ORDER BY cases DESC, ended;

-- It counts the cases of the input, those that were left out included.
CREATE VIEW input_size AS
SELECT ((SELECT count(*) FROM cases) + coalesce(sum(cases), 0))::BIGINT AS cases FROM left_out;

-- It holds the cases whose check failed, and that reached a search.
CREATE VIEW failing AS
SELECT * FROM cases
WHERE ended IN ('repaired', 'not_repaired', 'out_of_budget') AND check_passed = false;

-- It holds the failures that were really tried, which are the denominator of the rate of repairs.
-- A case outside the sample, or one that the run's cap stopped, was not.
CREATE VIEW searched AS SELECT * FROM failing WHERE policy IS NULL AND not_tried IS NULL;

-- It holds the cases whose suffix was regenerated. That marks no span, so they are in neither
-- `searched` nor `repairs`.
CREATE VIEW regenerated AS SELECT * FROM cases WHERE policy IS NOT NULL AND not_tried IS NULL;

-- It holds the cases whose replay ran to its end.
CREATE VIEW replayed AS
SELECT * FROM cases WHERE ended NOT IN ('error', 'excluded') AND compared IS NOT NULL;

-- It holds the replays that had something to compare. Any other neither holds nor diverges.
CREATE VIEW compared_replays AS
SELECT * FROM replayed
WHERE compared > 0 OR verdict_equal IS NOT NULL OR end_state_differs IS NOT NULL OR ended = 'diverged';

-- It counts the exit codes, outputs, end states and verdicts that equal the recorded ones.
CREATE VIEW agreement AS
WITH counted(position, compared, equal, recorded) AS (
    SELECT 1, 'exit codes', sum(exit_codes_equal), sum(exit_codes_recorded) FROM replayed
    UNION ALL SELECT 2, 'outputs', sum(outputs_equal), sum(outputs_recorded) FROM replayed
    UNION ALL SELECT 3, 'end states', count(*) FILTER (len(end_state_differs) = 0),
        count(end_state_differs) FROM replayed
    UNION ALL SELECT 4, 'verdicts', count(*) FILTER (verdict_equal), count(verdict_equal)
    FROM replayed
)
SELECT position, compared, equal::BIGINT AS equal, recorded::BIGINT AS recorded,
    equal / recorded AS share
FROM counted WHERE recorded > 0 ORDER BY position;

-- Each row is a case that a span repaired.
CREATE VIEW repairs AS
SELECT
    id, environment, steps, start, length, inserted, replacement, tied_starts,
    len(tied_starts) = steps - length + 1 AND len(tied_starts) > 1 AS every_start_ties,
    proposer, certificate, saw_reference, finding_kind, finding,
    CASE
        WHEN len(diverged) > 0 THEN 'had divergent steps'
        WHEN len(end_state_differs) > 0 THEN 'ended in another state'
        WHEN compared = 0 THEN 'had no step to compare'
        ELSE 'matched'
    END AS replay
FROM cases WHERE ended = 'repaired' AND certificate <> 'recovered';

-- It counts the cases from input to repair. Each stage holds those that passed every earlier one.
CREATE VIEW funnel AS
SELECT * FROM (VALUES
    (1, 'input', (FROM input_size)),
    (2, 'replayed', (SELECT count(*) FROM replayed)),
    (3, 'replay holds', (SELECT count(*) FROM replayed WHERE ended <> 'diverged')),
    (4, 'check fails, searched', (SELECT count(*) FROM failing)),
    (5, 'repaired', (SELECT count(*) FROM cases WHERE ended = 'repaired')),
    (6, 'certified exact', (SELECT count(*) FROM repairs WHERE certificate = 'exact'))
) AS stages(position, stage, cases)
ORDER BY position;

-- It gives each rate with its numerator, its denominator and the cases left out. Appending and
-- replacing everything are what the same replacements achieve with no search for a place.
CREATE VIEW rates AS
WITH counted(position, rate, numerator, denominator) AS (
    SELECT 1, 'replay holds', count(*) FILTER (ended <> 'diverged'), count(*)
    FROM compared_replays
    UNION ALL SELECT 2, 'repaired', count(*) FILTER (ended = 'repaired'), count(*) FROM searched
    UNION ALL SELECT 3, 'passes by appending', count(*) FILTER (append_passes),
        count(append_passes) FROM searched
    UNION ALL SELECT 4, 'passes by replacing everything', count(*) FILTER (replace_all_passes),
        count(replace_all_passes) FROM searched
    UNION ALL SELECT 5, 'recovered by a new suffix', count(*) FILTER (ended = 'repaired'), count(*)
    FROM regenerated
)
SELECT *, numerator / nullif(denominator, 0) AS share,
    (FROM input_size) - denominator AS left_out
FROM counted
WHERE position = 1 OR (position = 5) = EXISTS (FROM cases WHERE policy IS NOT NULL)
ORDER BY position;

-- It counts the repairs by length, with the actions removed and inserted.
CREATE VIEW span_lengths AS
SELECT
    length, count(*) AS repairs, count(*) FILTER (every_start_ties) AS every_start_ties,
    sum(length)::BIGINT AS actions_removed, sum(inserted)::BIGINT AS actions_inserted
FROM repairs GROUP BY length ORDER BY length;

-- It counts the cases by `finding_kind`.
CREATE VIEW findings AS
SELECT finding_kind, count(*) AS cases, count(*) FILTER (ended = 'repaired') AS repaired
FROM cases WHERE finding_kind IS NOT NULL GROUP BY finding_kind ORDER BY cases DESC, finding_kind;

-- It counts the repairs by how closely their replay followed the recording.
CREATE VIEW repairs_by_replay AS
SELECT replay, count(*) AS repairs FROM repairs GROUP BY replay ORDER BY repairs DESC, replay;
