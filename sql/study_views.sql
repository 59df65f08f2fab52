-- A study's tables. `failures` has a row for each case in a shard; the rest, for those that were
-- measured. Nothing here depends on the order in which shards were made.

-- Each row is a failure of a study, with its seed, its split and the audits' lengths.
CREATE TABLE failures AS
SELECT
    case_id,
    (value ->> '$.provenance.seed')::BIGINT AS seed,
    value ->> '$.provenance.split' AS split,
    (value ->> '$.measures.shortest_length')::INTEGER AS shortest_length,
    (value ->> '$.measures.greedy_length')::INTEGER AS greedy_length,
    (value ->> '$.measures.separate_edits_do')::BOOLEAN AS separate_edits_do,
    (value ->> '$.measures.separate_length')::INTEGER AS separate_length,
    (value ->> '$.measures.attempts')::BIGINT AS attempts
FROM files WHERE file = 'study' ORDER BY case_id;

-- Each row is a fault that the generator planted.
CREATE TABLE planted AS
SELECT case_id, fault ->> 'kind' AS kind, (fault ->> 'step')::INTEGER AS step,
    (fault ->> 'decoy')::BOOLEAN AS decoy
FROM (
    SELECT case_id, unnest(value -> '$.provenance.planted[*]') AS fault
    FROM files WHERE file = 'study'
) ORDER BY ALL;

-- Each row is one repair unit on one failure.
CREATE TABLE units AS
SELECT
    case_id,
    entry.key AS unit,
    (entry.value ->> 'recovered')::BOOLEAN AS recovered,
    (entry.value ->> 'start')::INTEGER AS start,
    (entry.value ->> 'replaced')::INTEGER AS replaced,
    (entry.value ->> 'inserted')::INTEGER AS inserted,
    (entry.value ->> 'steps_executed')::INTEGER AS steps_executed
FROM (
    SELECT case_id, unnest(map_entries((value -> '$.measures.units')::MAP(VARCHAR, JSON))) AS entry
    FROM files WHERE file = 'study'
) ORDER BY case_id, unit;

-- Each row is the shortest span or the explanation's causes, on a failure for which both were
-- measured.
CREATE TABLE cause_units AS
WITH explained AS (
    SELECT case_id, value -> '$.measures.causes' AS causes FROM files
    WHERE file = 'study' AND (value ->> '$.measures.causes.recovered') IS NOT NULL
), spans AS (
    FROM units SEMI JOIN explained USING (case_id) WHERE unit = 'mrs' AND recovered IS NOT NULL
)
SELECT case_id, unit, recovered, replaced AS removed, spans.inserted,
    if(recovered, 0, NULL) AS carried, attempts AS runs_judged
FROM spans JOIN cases ON id = case_id
UNION ALL
SELECT case_id, 'causes', (causes ->> 'recovered')::BOOLEAN, (causes ->> 'removed')::INTEGER,
    (causes ->> 'inserted')::INTEGER, (causes ->> 'carried')::INTEGER,
    (causes ->> 'runs_judged')::BIGINT
FROM explained SEMI JOIN spans USING (case_id)
ORDER BY case_id, unit;

-- Each row says whether a failure's shortest span still repairs it when shifted or cut.
CREATE TABLE neighbours AS
SELECT case_id, entry.key AS change, entry.value AS repairs
FROM (
    SELECT case_id,
        unnest(map_entries((value -> '$.measures.neighbours')::MAP(VARCHAR, BOOLEAN))) AS entry
    FROM files WHERE file = 'study'
) ORDER BY case_id, change;

-- It gives the share of failures for each length of the shortest span. A null length is a failure
-- with no repair within the cap. None is left out.
CREATE VIEW span_shares AS
SELECT length, count(*) AS numerator, (sum(count(*)) OVER ())::BIGINT AS denominator,
    numerator / denominator AS share
FROM searched GROUP BY length ORDER BY length NULLS LAST;

-- It gives the recovery of each repair unit. The means are over the failures that a unit recovers,
-- and `times_mrs` is over those that the shortest span recovers too.
CREATE VIEW unit_rates AS
SELECT
    list_position(['single_step', 'mrs', 'widened', 'fixed_window', 'whole_suffix',
        'full_restart', 'random_span', 'last_step', 'append_only'], u.unit) AS position,
    u.unit,
    count(*) FILTER (u.recovered) AS numerator,
    count(u.recovered) AS denominator,
    numerator / nullif(denominator, 0) AS share,
    count(*) - denominator AS left_out,
    sum(u.replaced) / nullif(numerator, 0) AS mean_replaced,
    sum(u.inserted) / nullif(numerator, 0) AS mean_inserted,
    sum(u.steps_executed) / nullif(numerator, 0) AS mean_steps_executed,
    sum(u.replaced) FILTER (m.recovered) / nullif(sum(m.replaced) FILTER (u.recovered), 0)
        AS times_mrs
FROM units u JOIN units m ON m.case_id = u.case_id AND m.unit = 'mrs'
GROUP BY u.unit ORDER BY position;

-- It sets causes beside the shortest span. Actions are means over the failures that both recover,
-- and runs over all.
CREATE VIEW cause_unit_rates AS
SELECT
    unit,
    count(*) FILTER (recovered) AS numerator,
    count(*) AS denominator,
    numerator / denominator AS share,
    count(*) FILTER (paired) AS both_recover,
    sum(removed) FILTER (paired) / nullif(both_recover, 0) AS mean_removed,
    sum(inserted) FILTER (paired) / nullif(both_recover, 0) AS mean_inserted,
    sum(carried) FILTER (paired) / nullif(both_recover, 0) AS mean_carried,
    sum(runs_judged) / denominator AS mean_runs_judged
FROM (SELECT *, bool_and(recovered) OVER (PARTITION BY case_id) AS paired FROM cause_units)
GROUP BY unit ORDER BY unit DESC;

-- It gives the share of shifted or cut spans that still repair.
CREATE VIEW neighbour_rates AS
SELECT change, count(*) FILTER (repairs) AS numerator, count(*) AS denominator,
    numerator / denominator AS share
FROM neighbours GROUP BY change ORDER BY change;

-- It counts the failures by how many steps longer a greedy span is than the shortest.
CREATE VIEW shrink_quality AS
SELECT greedy_length - shortest_length AS excess_steps, count(*) AS numerator,
    (sum(count(*)) OVER ())::BIGINT AS denominator, numerator / denominator AS share
FROM failures WHERE greedy_length - shortest_length IS NOT NULL
GROUP BY excess_steps ORDER BY excess_steps;

-- It gives the share of spans for which fewer steps would do in two separate edits.
CREATE VIEW contiguity AS
SELECT shortest_length, count(*) FILTER (separate_edits_do) AS numerator, count(*) AS denominator,
    numerator / denominator AS share
FROM failures WHERE separate_edits_do IS NOT NULL
GROUP BY shortest_length ORDER BY shortest_length;

-- It gives the share of repaired failures with one real fault in which a tied span holds the
-- planted step. An insertion holds the step that it comes before.
CREATE VIEW localisation AS
WITH single AS (
    SELECT case_id, any_value(kind) AS kind, any_value(step) AS step
    FROM planted WHERE NOT decoy GROUP BY case_id HAVING count(*) = 1
), tied AS (
    SELECT id, kind, step, greatest(length, 1) AS width, unnest(tied_starts) AS first
    FROM repairs JOIN single ON case_id = id
)
SELECT kind, count(DISTINCT id) FILTER (step >= first AND step < first + width) AS numerator,
    count(DISTINCT id) AS denominator, numerator / denominator AS share
FROM tied GROUP BY kind ORDER BY kind;
