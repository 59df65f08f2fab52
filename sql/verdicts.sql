-- How each case counts in a comparison and in a gate. This is a query, and no view of the database.
-- `failed` is NULL for a case that was not judged. A failure that got no explanation has no signature.
WITH judged AS (
    SELECT id, model, task_key, coalesce(ended, 'unfinished') AS ended, kind, e.signature, CASE
        WHEN ended IS NULL OR ended IN ('error', 'diverged', 'flaky_check') THEN NULL
        -- An excluded case has a kind if the agent stopped early, or did not say what it had to.
        WHEN kind IS NOT NULL THEN kind <> 'changed_its_tests'
        WHEN ended <> 'excluded' THEN NOT check_passed
    END AS failed
    FROM cases LEFT JOIN explanations e ON id = case_id
)
SELECT
    id, nullif(trim(model), '') AS model, task_key AS task, ended, failed,
    CASE WHEN failed THEN coalesce(kind, 'unexplained') WHEN NOT failed THEN kind END AS kind,
    CASE
        -- A cap stopped it before its cause was found, so its true signature is not known.
        WHEN ended = 'out_of_budget' AND kind = 'unexplained' THEN NULL
        WHEN failed IS NOT NULL THEN nullif(signature, '')
    END AS signature
FROM judged ORDER BY id;
