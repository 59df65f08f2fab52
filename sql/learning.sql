-- An evaluation's tables. `scores` has a row for each model and held-out failure.

-- Every answer counts for each kind of environment and for all together, unless there is one kind.
-- Only an `exact` certificate says which spans are minimal, and a span that was given is not found.
CREATE VIEW judged AS
SELECT
    *,
    unnest(CASE WHEN (SELECT count(DISTINCT environment) FROM scores) > 1
        THEN ['all', environment] ELSE ['all'] END) AS scope,
    outcome <> 'error' AS counts,
    CASE WHEN counts THEN outcome = 'recovered' END AS recovered,
    CASE WHEN counts THEN outcome IN ('unparseable', 'too_long') END AS unparseable,
    CASE WHEN counts AND certificate = 'exact' AND span_given IS NOT true THEN
        coalesce(span.length = minimal_length AND list_contains(tied_starts, span.start), false)
    END AS localised,
    CASE WHEN counts AND certificate = 'exact' THEN
        recovered AND span.length <= minimal_length
    END AS recovered_minimally
FROM scores;

-- The commonest span is a guess that reads nothing of the run. It has no replacement.
CREATE VIEW verdicts AS
SELECT scope, contender, run, "case", measure, holds
FROM judged UNPIVOT INCLUDE NULLS (
    holds FOR measure IN (recovered, localised, recovered_minimally, unparseable)
)
UNION ALL
SELECT DISTINCT scope, 'commonest span', run, "case", 'localised',
    CASE WHEN certificate = 'exact' THEN
        commonest_span.length = minimal_length AND list_contains(tied_starts, commonest_span.start)
    END
FROM judged;

CREATE VIEW learning_rates AS
SELECT scope, measure, contender, count(*) FILTER (holds) AS numerator, count(holds) AS denominator,
    numerator / nullif(denominator, 0) AS share, count(*) - denominator AS left_out
FROM verdicts GROUP BY scope, measure, contender
ORDER BY scope <> 'all', scope,
    list_position(['recovered', 'localised', 'recovered_minimally', 'unparseable'], measure),
    contender;

-- The means are over the failures that a model recovers.
CREATE VIEW learning_sizes AS
SELECT scope, contender, count(*) AS recovered, avg(span.length) AS mean_replaced,
    avg(inserted) AS mean_inserted, avg(minimal_length) AS mean_minimal, list(span.length) AS replaced
FROM judged WHERE recovered GROUP BY scope, contender ORDER BY scope <> 'all', scope, contender;

CREATE VIEW learning_pairs AS
SELECT scope, measure, a.contender AS first, b.contender AS second,
    count(*) FILTER (a.holds AND NOT b.holds) AS only_first,
    count(*) FILTER (b.holds AND NOT a.holds) AS only_second
FROM verdicts a JOIN verdicts b USING (scope, measure, run, "case")
WHERE a.contender < b.contender AND measure <> 'unparseable'
GROUP BY scope, measure, first, second
ORDER BY scope <> 'all', scope, measure <> 'recovered', measure, first, second;

-- Over the failures that both recover.
CREATE VIEW learning_size_pairs AS
SELECT scope, a.contender AS first, b.contender AS second, count(*) AS both_recover,
    avg(a.span.length - b.span.length) AS mean_difference,
    list(a.span.length - b.span.length) AS differences
FROM judged a JOIN judged b USING (scope, run, "case")
WHERE a.contender < b.contender AND a.recovered AND b.recovered
GROUP BY scope, first, second ORDER BY scope <> 'all', scope, first, second;
