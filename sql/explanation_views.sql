CREATE TEMPORARY TABLE explained AS
SELECT case_id, value -> 'explanation' AS value FROM files
WHERE file = 'result' AND (value ->> '$.explanation.kind') IS NOT NULL;

-- Each row is a case's explanation.
CREATE TABLE explanations AS
SELECT
    case_id,
    value ->> 'kind' AS kind,
    value ->> 'signature' AS signature,
    (value -> 'failing')::VARCHAR[] AS failing,
    (value -> '$.broke[*].step')::INTEGER[] AS breaking_steps,
    json_array_length(value, '$.causes')::INTEGER AS causes,
    (value -> 'mends')::VARCHAR[] AS mends,
    (value -> 'also_breaks')::VARCHAR[] AS also_breaks,
    (value -> 'flaky')::VARCHAR[] AS flaky,
    (value ->> 'complete')::BOOLEAN AS complete,
    (value ->> 'least')::BOOLEAN AS "least",
    (value ->> 'checks_run')::INTEGER AS checks_run,
    (value ->> 'seen_failing_at')::INTEGER AS seen_failing_at,
    value ->> 'reason' AS reason
FROM explained ORDER BY case_id;

-- Each row is one cause of an explanation.
CREATE TABLE causes AS
WITH listed AS (
    SELECT case_id, unnest(causes) AS value, generate_subscripts(causes, 1)::INTEGER AS number
    FROM (SELECT case_id, value -> '$.causes[*]' AS causes FROM explained)
)
SELECT
    case_id,
    number,
    value ->> 'kind' AS kind,
    value ->> 'target' AS target,
    value ->> 'path' AS path,
    (value ->> 'line')::INTEGER AS line,
    value ->> 'within' AS within,
    value ->> 'change' AS change,
    value ->> 'removed' AS removed,
    value ->> 'added' AS added,
    value ->> 'tool' AS tool,
    value ->> 'verb' AS verb,
    value ->> 'caller' AS caller,
    value -> 'arguments' AS arguments,
    value ->> 'refusal' AS refusal,
    (value ->> 'before')::INTEGER AS before,
    (value ->> 'tried_instead')::INTEGER AS tried_instead,
    (value ->> '$.came_from.turn')::INTEGER AS came_from_turn,
    (value ->> '$.came_from.step')::INTEGER AS came_from_step,
    value -> 'never_shown' AS never_shown,
    (value -> 'steps')::INTEGER[] AS steps,
    (value ->> 'seen_at')::INTEGER AS seen_at
FROM listed ORDER BY case_id, number;

-- Each row is a test that a step broke.
CREATE TABLE broke AS
SELECT
    case_id,
    (value ->> 'step')::INTEGER AS step,
    unnest((value -> 'tests')::VARCHAR[]) AS test,
    (value ->> 'noticed_at')::INTEGER AS noticed_at
FROM (SELECT case_id, unnest(value -> '$.broke[*]') AS value FROM explained)
ORDER BY case_id, step, test;

-- It counts the explanations by kind.
CREATE VIEW explanation_kinds AS
SELECT kind, count(*) AS cases, count(*) FILTER (complete) AS complete
FROM explanations GROUP BY kind ORDER BY cases DESC, kind;

-- It counts the cases by signature, which says what went wrong without the step or the value.
CREATE VIEW signatures AS
SELECT signature, count(*) AS cases, min(case_id) AS example
FROM explanations GROUP BY signature ORDER BY cases DESC, signature;

-- It counts the cases by the tool and the kind of their causes.
CREATE VIEW causes_by_tool AS
SELECT tool, kind, count(DISTINCT case_id) AS cases
FROM causes WHERE tool IS NOT NULL GROUP BY ALL ORDER BY cases DESC, tool, kind;

-- It counts the cases by the argument that must change. A path inside a nested value counts for
-- the argument that holds it.
CREATE VIEW causes_by_argument AS
SELECT tool, regexp_extract(path, '^[^.\[]*') AS argument, count(DISTINCT case_id) AS cases
FROM (SELECT case_id, tool, unnest(json_keys(arguments)) AS path FROM causes)
GROUP BY ALL ORDER BY cases DESC, tool, argument;

-- It counts the cases by the file and the kind of their causes.
CREATE VIEW causes_by_file AS
SELECT path, kind, count(DISTINCT case_id) AS cases
FROM causes WHERE path IS NOT NULL GROUP BY ALL ORDER BY cases DESC, path, kind;

-- It counts a case once for each tool that its causes name. An action with no tool has a verb.
CREATE VIEW tools_at_fault AS
SELECT coalesce(tool, verb) AS tool, count(DISTINCT case_id) AS cases
FROM causes WHERE coalesce(tool, verb) IS NOT NULL GROUP BY 1 ORDER BY cases DESC, 1;

-- It counts a case once for each file that its causes name.
CREATE VIEW files_at_fault AS
SELECT path, count(DISTINCT case_id) AS cases
FROM causes WHERE path IS NOT NULL GROUP BY path ORDER BY cases DESC, path;

-- It gives the shares of failures that have a cause, are completely explained, or name a step.
-- A run that passes by changing its tests did not fail, and one that the run's cap stopped was
-- not tried.
CREATE VIEW explanation_rates AS
WITH tried AS (
    SELECT e.*, EXISTS (FROM causes c WHERE c.case_id = e.case_id AND c.kind <> 'missing') AS has_a_writer
    FROM explanations e JOIN cases ON id = case_id
    WHERE kind <> 'changed_its_tests' AND ended <> 'excluded' AND not_tried IS NULL
), counted(position, rate, numerator, denominator) AS (
    SELECT 1, 'has a cause', count(*) FILTER (causes > 0), count(*) FROM tried
    UNION ALL SELECT 2, 'completely explained', count(*) FILTER (complete), count(*) FROM tried
    UNION ALL SELECT 3, 'names a step', count(*) FILTER (has_a_writer OR len(breaking_steps) > 0),
        count(*) FROM tried
)
SELECT *, numerator / denominator AS share, (FROM input_size) - denominator AS left_out
FROM counted WHERE denominator > 0 ORDER BY position;
