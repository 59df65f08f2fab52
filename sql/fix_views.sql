-- The rates of `fix`. Each is given over the cases where it was evaluated, and over all that were
-- eligible, so that a case lost to a failing service or a cap never just leaves the denominator.

-- Each row says how one case counts in one rate of `fix`.
CREATE VIEW fix_outcomes AS
WITH facts AS (
    SELECT
        c.*,
        ended <> 'excluded' AS selected,
        fix_step IS NOT NULL AND compared > 0 AS was_compared,
        -- It reached the loop, or might have but for an error or a cap.
        ended IN ('repaired', 'flipped', 'not_repaired', 'out_of_budget', 'error') AS fixable,
        EXISTS (FROM trail t WHERE t.case_id = c.id AND t.ended NOT IN ('unusable', 'unjudged'))
            AND not_tried IS NULL AS a_fix_ran,
        EXISTS (FROM trail t WHERE t.case_id = c.id AND t.ended NOT IN ('unusable', 'unjudged')
            AND t.attempt = 1) AS the_first_ran
    FROM cases c
), rows(id, position, rate, eligible, evaluated, counts, ended) AS (
    SELECT id, 1, 'replayability', selected, was_compared, fix_step_reproduced, ended
        FROM facts
    UNION ALL SELECT id, 2, 'strict replayability', selected, was_compared,
        fix_step_reproduced AND signature_reproduced, ended FROM facts
    UNION ALL SELECT id, 3, 'flip rate', fixable, a_fix_ran, flipped_at_attempt > 0, ended
        FROM facts
    UNION ALL SELECT id, 4, 'flip rate on real failures', fixable AND fix_step_failed IS NOT false,
        a_fix_ran, flipped_at_attempt > 0, ended FROM facts
    UNION ALL SELECT id, 5, 'flip rate at attempt 1', fixable, the_first_ran, flipped_at_attempt = 1,
        ended FROM facts
    UNION ALL SELECT id, 6, 'repair rate', fixable AND has_check, a_fix_ran, ended = 'repaired',
        ended FROM facts
)
FROM rows;

-- It gives each rate of `fix` over the cases that were evaluated, and over all that were eligible.
CREATE VIEW fix_rates AS
WITH counted AS (
    SELECT
        position,
        rate,
        count(*) FILTER (eligible AND evaluated AND counts) AS numerator,
        count(*) FILTER (eligible AND evaluated) AS evaluated,
        count(*) FILTER (eligible) AS eligible,
        count(*) FILTER (eligible AND ended = 'error') AS errors,
        count(*) FILTER (eligible IS NOT true) AS left_out
    FROM fix_outcomes GROUP BY position, rate
)
SELECT *, numerator / nullif(evaluated, 0) AS share_of_evaluated,
    numerator / nullif(eligible, 0) AS share_of_eligible
FROM counted ORDER BY position;

-- It counts flips and repairs by attempt. `flips` counts each case at its first flip.
CREATE VIEW flips_by_attempt AS
SELECT
    t.attempt,
    count(*) AS made,
    count(*) FILTER (t.ended = 'unusable') AS unusable,
    count(*) FILTER (t.attempt = c.flipped_at_attempt) AS flips,
    count(*) FILTER (t.ended = 'repaired') AS repairs
FROM trail t JOIN cases c ON c.id = t.case_id
WHERE c.fix_step IS NOT NULL
GROUP BY t.attempt ORDER BY t.attempt;

-- It sums the requests, tokens, cost and time of each model. The cost is null if any reply's is
-- unknown. It is summed as decimals, so that the order does not matter.
CREATE VIEW model_use AS
SELECT
    model,
    count(*) AS requests,
    count(error) AS failed,
    sum(input_tokens)::BIGINT AS input_tokens,
    sum(output_tokens)::BIGINT AS output_tokens,
    CASE WHEN count(cost) = count(reply) THEN sum(cost::DECIMAL(38, 12))::DOUBLE END AS cost,
    sum(seconds::DECIMAL(38, 6))::DOUBLE AS seconds
FROM requests WHERE NOT repeated GROUP BY model ORDER BY model;

-- It sums what the whole run took. A study keeps no trace, so there its attempts are the
-- searches' counts.
CREATE VIEW effort AS
SELECT
    (SELECT coalesce(sum(steps_executed), 0)::BIGINT FROM cases) AS steps_executed,
    (SELECT greatest(count(*), (SELECT sum(attempts) FROM cases))::BIGINT FROM attempts) AS attempts,
    coalesce(sum(requests), 0)::BIGINT AS requests,
    (coalesce(sum(input_tokens), 0) + coalesce(sum(output_tokens), 0))::BIGINT AS tokens,
    CASE WHEN count(*) FILTER (cost IS NULL AND failed < requests) = 0
        THEN coalesce(sum(cost::DECIMAL(38, 12)), 0)::DOUBLE END AS cost
FROM model_use;
