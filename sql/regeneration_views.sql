-- `repair --suffix regenerate`. These recoveries are in no statistic of spans.

-- Each row is one trial of one method of regenerating.
CREATE TABLE trials AS
SELECT
    case_id,
    policy,
    trial ->> 'method' AS method,
    (trial ->> 'sample')::INTEGER AS sample,
    samples,
    (trial ->> 'recovered')::BOOLEAN AS recovered,
    (trial ->> 'kept')::INTEGER AS kept,
    json_array_length(trial, 'rollouts')::INTEGER AS rollouts,
    (trial ->> 'steps')::BIGINT AS steps,
    (trial ->> 'tokens')::BIGINT AS tokens
FROM (
    SELECT case_id, value ->> '$.regeneration.policy' AS policy,
        (value ->> '$.regeneration.samples')::INTEGER AS samples,
        unnest(value -> '$.regeneration.trials[*]') AS trial
    FROM files WHERE file = 'result'
) ORDER BY case_id, sample, method;

-- Each row has the router's signals and its choice for a case.
CREATE TABLE routes AS
SELECT
    case_id,
    route ->> 'choice' AS choice,
    route ->> 'why' AS why,
    (route ->> 'first_divergence')::INTEGER AS first_divergence,
    (route ->> 'progress_gained')::DOUBLE AS progress_gained,
    (route ->> 'pick')::INTEGER AS pick,
    (route ->> 'failing_since')::INTEGER AS failing_since
FROM (SELECT case_id, value -> '$.regeneration.route' AS route FROM files WHERE file = 'result')
WHERE (route ->> 'choice') IS NOT NULL ORDER BY case_id;

-- Each row has one method's sums for a case. A case counts only if every sample of all three
-- methods was judged.
CREATE VIEW matched AS
WITH whole AS (
    SELECT case_id FROM trials WHERE method <> 'search'
    GROUP BY case_id HAVING count(recovered) = 3 * max(samples)
)
SELECT case_id, method, if(policy = 'planner', 'planner (oracle)', policy) AS policy,
    count(*) AS trials, count(*) FILTER (recovered) AS recovered,
    coalesce(sum(kept), 0)::BIGINT AS kept, sum(steps)::BIGINT AS steps,
    sum(tokens)::BIGINT AS tokens
FROM trials SEMI JOIN whole USING (case_id) GROUP BY ALL ORDER BY case_id, method;

-- It gives the recovery of each method. Steps and tokens are means over all trials, and
-- `mean_kept` is over those that recovered.
CREATE VIEW method_rates AS
SELECT
    method, policy, count(*) AS cases, (SELECT count(*) FROM regenerated) - cases AS left_out,
    sum(recovered)::BIGINT AS numerator, sum(trials)::BIGINT AS denominator,
    numerator / denominator AS share_recovered, sum(kept) / nullif(numerator, 0) AS mean_kept,
    sum(steps) / denominator AS mean_steps, sum(tokens) / denominator AS mean_tokens
FROM matched GROUP BY method, policy
ORDER BY list_position(['keep', 'restart', 'continue'], method);

-- Each row has what one strategy achieves on a case: the router, a fixed choice or hindsight.
CREATE VIEW strategies AS
SELECT 1 AS position, 'router' AS strategy, matched.*
FROM matched JOIN routes USING (case_id) WHERE method = choice
UNION ALL SELECT 2, 'always repair', * FROM matched WHERE method = 'keep'
UNION ALL SELECT 3, 'always restart', * FROM matched WHERE method = 'restart'
UNION ALL SELECT 4, 'hindsight', * FROM matched WHERE method <> 'continue'
QUALIFY row_number() OVER (PARTITION BY case_id ORDER BY recovered DESC, steps, method) = 1;

-- It gives each strategy's recovery, and the mean steps and tokens that it spent.
CREATE VIEW router_rates AS
SELECT
    strategy, count(*) AS cases, count(*) FILTER (method = 'restart') AS restarted,
    sum(recovered)::BIGINT AS numerator, sum(trials)::BIGINT AS denominator,
    numerator / denominator AS share_recovered, sum(steps) / denominator AS mean_steps,
    sum(tokens) / denominator AS mean_tokens
FROM strategies GROUP BY strategy, position ORDER BY position;
