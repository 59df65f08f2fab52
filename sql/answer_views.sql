-- Each row is a model's pick of the wrong step, scored against the repair. `chance` is the share
-- of steps that would be right.
CREATE VIEW picks AS
WITH starts AS (
    SELECT id, greatest(length, 1) AS width, least(unnest(tied_starts), steps) AS first FROM repairs
), covered AS (
    SELECT id, list(DISTINCT step) AS right_steps
    FROM (SELECT id, unnest(range(first, first + width)) AS step FROM starts) GROUP BY id
)
SELECT
    id, certificate, length, steps, every_start_ties, value::INTEGER AS pick, confidence,
    list_contains(right_steps, value::INTEGER) AS is_right, len(right_steps) / steps AS chance
FROM repairs JOIN covered USING (id) JOIN answers ON case_id = id AND question = 'pick'
ORDER BY id;

-- It sums `picks` by certificate and by whether every start ties.
CREATE VIEW pick_accuracy AS
SELECT
    certificate,
    every_start_ties,
    count(*) FILTER (is_right) AS right_picks,
    count(pick) AS answered,
    right_picks / nullif(answered, 0) AS share,
    (sum(chance::DECIMAL(38, 12)) FILTER (pick IS NOT NULL))::DOUBLE / nullif(answered, 0)
        AS share_by_chance,
    count(*) - answered AS unanswered
FROM picks GROUP BY certificate, every_start_ties ORDER BY certificate, every_start_ties;

-- Each row is a model's pick of the wrong step, scored against the explanation. Where that blames
-- no step, `is_right` and `chance` are null.
CREATE VIEW explanation_picks AS
WITH blamed AS (
    SELECT case_id, list(step ORDER BY step) AS blamed_steps FROM (
        SELECT case_id, step FROM broke
        UNION SELECT case_id, unnest(steps) FROM causes WHERE kind IN ('wrong', 'harmful')
    ) GROUP BY case_id
)
SELECT
    id, kind, complete, steps, coalesce(blamed.blamed_steps, []) AS blamed_steps,
    value::INTEGER AS pick, confidence,
    list_contains(blamed.blamed_steps, value::INTEGER) AS is_right,
    len(blamed.blamed_steps) / steps AS chance
FROM explanations JOIN answers USING (case_id) LEFT JOIN blamed USING (case_id)
JOIN cases ON id = case_id
WHERE question = 'pick' AND kind <> 'changed_its_tests'
ORDER BY id;

-- It sums `explanation_picks`, with the complete explanations in a row of their own.
CREATE VIEW explanation_pick_accuracy AS
SELECT
    complete,
    count(*) FILTER (is_right) AS right_picks,
    count(is_right) AS answered,
    right_picks / nullif(answered, 0) AS share,
    (sum(chance::DECIMAL(38, 12)) FILTER (pick IS NOT NULL))::DOUBLE / nullif(answered, 0)
        AS share_by_chance,
    count(chance) - answered AS unanswered,
    count(*) - count(chance) AS no_step_blamed
FROM explanation_picks GROUP BY complete ORDER BY complete DESC;

-- It counts the cases by their answer to each question.
CREATE VIEW answer_counts AS
SELECT question, coalesce(value, '(no answer)') AS answer, count(*) AS cases
FROM answers WHERE question <> 'pick' GROUP BY ALL ORDER BY question, cases DESC, answer;
