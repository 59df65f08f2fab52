-- The tables, from a run's files. `files` has a row for each JSON value in them:
-- (case_id, file, line, value), where `file` is case, result, trace, requests or trail.

-- Each row counts the cases that `--filter` or `--limit` left out. No other table has them.
CREATE TABLE left_out (setting VARCHAR, cases BIGINT);

-- Each row is a case, with its result. `ended` is null if the run was interrupted first.
-- `task_key` is equal for runs of one task.
CREATE TABLE cases AS
SELECT
    c.case_id AS id,
    c.value ->> '$.environment.kind' AS environment,
    c.value ->> 'task' AS task,
    coalesce(c.value ->> 'task_id', c.value ->> '$.environment.task.id') AS task_id,
    (c.value ->> 'check') IS NOT NULL OR (r.value ->> '$.replay.check_passed') IS NOT NULL AS has_check,
    c.value ->> 'outcome' AS outcome,
    json_array_length(c.value, '$.steps')::INTEGER AS steps,
    r.value ->> 'ended' AS ended,
    r.value ->> 'reason' AS reason,
    r.value ->> 'finding' AS finding,
    r.value ->> 'finding_kind' AS finding_kind,
    (r.value ->> '$.replay.compared')::INTEGER AS compared,
    (r.value -> '$.replay.diverged')::INTEGER[] AS diverged,
    (r.value ->> '$.replay.check_passed')::BOOLEAN AS check_passed,
    (r.value ->> '$.replay.exit_codes.equal')::INTEGER AS exit_codes_equal,
    (r.value ->> '$.replay.exit_codes.of')::INTEGER AS exit_codes_recorded,
    (r.value ->> '$.replay.outputs.equal')::INTEGER AS outputs_equal,
    (r.value ->> '$.replay.outputs.of')::INTEGER AS outputs_recorded,
    (r.value -> '$.replay.end_state_differs')::VARCHAR[] AS end_state_differs,
    (r.value ->> '$.replay.verdict_equal')::BOOLEAN AS verdict_equal,
    (r.value ->> '$.replay.repeats.equal')::INTEGER AS repeats_held,
    (r.value ->> '$.replay.repeats.of')::INTEGER AS repeats,
    coalesce(c.value -> 'not_replayed', '[]') AS not_replayed,
    r.value ->> '$.ran_on.sandbox' AS sandbox,
    r.value ->> '$.ran_on.image' AS image_digest,
    (r.value -> 'passed_after')::INTEGER[] AS passed_after,
    (r.value ->> '$.repair.start')::INTEGER AS start,
    (r.value ->> '$.repair.length')::INTEGER AS length,
    r.value -> '$.repair.replacement' AS replacement,
    json_array_length(r.value, '$.repair.replacement')::INTEGER AS inserted,
    (r.value -> '$.repair.tied_starts')::INTEGER[] AS tied_starts,
    r.value ->> '$.repair.proposer' AS proposer,
    r.value ->> '$.repair.certificate' AS certificate,
    r.value -> '$.changed_files.paths' AS changed_files,
    (r.value ->> '$.search.saw_reference')::BOOLEAN AS saw_reference,
    (r.value ->> '$.search.exhaustive')::BOOLEAN AS exhaustive,
    (r.value ->> '$.search.attempts')::BIGINT AS attempts,
    (r.value ->> '$.search.append_passes')::BOOLEAN AS append_passes,
    (r.value ->> '$.search.replace_all_passes')::BOOLEAN AS replace_all_passes,
    r.value ->> '$.regeneration.policy' AS policy,
    (r.value ->> '$.fix.step')::INTEGER AS fix_step,
    (r.value ->> '$.fix.failed')::BOOLEAN AS fix_step_failed,
    r.value ->> '$.fix.signature' AS signature,
    (r.value ->> '$.fix.reproduced')::BOOLEAN AS fix_step_reproduced,
    (r.value ->> '$.fix.signature_reproduced')::BOOLEAN AS signature_reproduced,
    (r.value ->> 'flipped_at_attempt')::INTEGER AS flipped_at_attempt,
    r.value -> 'shown' AS shown,
    r.value ->> '$.replay.check_reason' AS check_reason,
    (r.value ->> '$.agent.claimed')::BOOLEAN AS claimed,
    (r.value -> 'drift')::VARCHAR[] AS drift,
    r.value ->> '$.exception.type' AS exception,
    (r.value ->> 're_executable')::BOOLEAN AS re_executable,
    (r.value ->> 'steps_executed')::BIGINT AS steps_executed,
    (r.value ->> '$.search.audited')::BIGINT AS audited,
    (r.value -> 'warnings')::VARCHAR[] AS warnings,
    -- The first release said these two only in words.
    coalesce(r.value ->> 'not_tried', CASE
        WHEN (r.value ->> 'ended') = 'out_of_budget' AND (r.value ->> 'reason') LIKE '%the run''s cap%'
            THEN 'stopped by the run''s cap'
        WHEN (r.value ->> 'warnings') LIKE '%the model was not asked%' THEN 'outside the sample'
    END) AS not_tried,
    c.value ->> 'model' AS model,
    (c.value ->> 'trial')::BIGINT AS trial,
    coalesce((c.value ->> 'example')::BOOLEAN, false) AS example,
    -- Equal for runs of one task. Benchmarks number the tasks of each domain anew.
    concat_ws('/', c.value ->> '$.environment.domain', coalesce(
        nullif(c.value ->> 'task_id', ''), c.value ->> '$.environment.task.id',
        nullif(c.value ->> 'task', ''), c.case_id
    )) AS task_key
FROM files c
LEFT JOIN files r ON r.case_id = c.case_id AND r.file = 'result'
WHERE c.file = 'case'
ORDER BY id;

CREATE TEMPORARY TABLE trace AS
SELECT case_id, line, value ->> 'type' AS type, value FROM files WHERE file = 'trace';

-- Each row is a recorded step, with what its replay gave back.
CREATE TABLE steps AS
WITH recorded AS (
    SELECT case_id, unnest(steps) AS value, generate_subscripts(steps, 1)::INTEGER AS step
    FROM (SELECT case_id, value -> '$.steps[*]' AS steps FROM files WHERE file = 'case')
), replayed AS (
    SELECT case_id, (value ->> 'step')::INTEGER AS step, value FROM trace WHERE type = 'replayed'
)
SELECT
    case_id,
    step,
    recorded.value ->> 'action' AS action,
    (recorded.value ->> 'exit_code')::HUGEINT AS recorded_exit_code,
    recorded.value ->> 'output' AS recorded_output,
    (replayed.value ->> '$.seen.exit_code')::INTEGER AS exit_code,
    replayed.value ->> '$.seen.output' AS output,
    (replayed.value ->> '$.seen.clipped.bytes')::BIGINT AS clipped_bytes,
    replayed.value ->> '$.seen.clipped.sha256' AS clipped_sha256,
    (replayed.value ->> '$.comparison.output_equal')::BOOLEAN AS output_equal,
    (replayed.value -> '$.comparison.normalisers')::VARCHAR[] AS normalisers,
    nullif(replayed.value ->> '$.comparison.divergence', '') AS divergence
FROM recorded LEFT JOIN replayed USING (case_id, step)
ORDER BY case_id, step;

-- Each row is an attempt. `purpose` tells the search from the baselines, and `passed` is null if
-- there is no verdict.
CREATE TABLE attempts AS
WITH numbered AS (
    SELECT case_id, type, (value ->> 'replacement')::BIGINT AS replacement, value
    FROM trace WHERE type IN ('attempted', 'offered')
)
SELECT
    a.case_id,
    (a.value ->> 'number')::BIGINT AS number,
    a.value ->> '$.attempt.purpose' AS purpose,
    (a.value ->> '$.attempt.start')::INTEGER AS start,
    (a.value ->> '$.attempt.length')::INTEGER AS length,
    o.value -> 'actions' AS replacement,
    a.value ->> '$.attempt.proposer' AS proposer,
    (a.value ->> '$.attempt.snapshots')::BOOLEAN AS snapshots,
    (a.value ->> '$.attempt.passed')::BOOLEAN AS passed,
    nullif(a.value ->> '$.attempt.reason', '') AS reason
FROM numbered a JOIN numbered o USING (case_id, replacement)
WHERE a.type = 'attempted' AND o.type = 'offered'
ORDER BY a.case_id, number;

-- Each row is a check that really ran.
CREATE TABLE checks AS
SELECT
    case_id,
    row_number() OVER (PARTITION BY case_id ORDER BY line) AS number,
    value ->> 'stage' AS stage,
    (value ->> '$.verdict.passed')::BOOLEAN AS passed,
    nullif(value ->> '$.verdict.reason', '') AS reason,
    (value ->> '$.verdict.exit_code')::INTEGER AS exit_code,
    value ->> '$.verdict.output' AS output
FROM trace WHERE type = 'checked'
ORDER BY case_id, number;

-- Each row is a request to a model, failed and `repeated` ones included.
CREATE TABLE requests AS
SELECT
    case_id,
    line AS number,
    value ->> 'key' AS key,
    (value ->> 'repeated')::BOOLEAN AS repeated,
    value ->> 'provider' AS provider,
    (value ->> 'too_long')::BOOLEAN AS too_long,
    (value ->> 'attempt')::INTEGER AS attempt,
    (value ->> 'started')::TIMESTAMP AS started,
    (value ->> 'seconds')::DOUBLE AS seconds,
    value ->> '$.request.model' AS model,
    value -> '$.request.messages' AS messages,
    value ->> '$.reply.text' AS reply,
    value ->> '$.reply.finish_reason' AS finish_reason,
    (value ->> '$.reply.input_tokens')::BIGINT AS input_tokens,
    (value ->> '$.reply.output_tokens')::BIGINT AS output_tokens,
    (value ->> '$.reply.cost')::DOUBLE AS cost,
    value ->> 'error' AS error
FROM files WHERE file = 'requests'
ORDER BY case_id, number;

-- Each row is an attempt of the fix loop, unusable replies included.
CREATE TABLE trail AS
SELECT
    case_id,
    (value ->> 'number')::INTEGER AS attempt,
    (value ->> 'start')::INTEGER AS start,
    (value ->> 'length')::INTEGER AS length,
    value ->> 'proposer' AS proposer,
    value ->> 'ended' AS ended,
    nullif(value ->> 'problem', '') AS problem,
    value -> 'replacement' AS replacement,
    (value ->> '$.seen[#-1].exit_code')::INTEGER AS exit_code,
    (value ->> 'flipped')::BOOLEAN AS flipped,
    (value ->> '$.check.passed')::BOOLEAN AS check_passed
FROM files WHERE file = 'trail'
ORDER BY case_id, attempt;

-- Each row is a model's answer to a question about a case. `value` is text whatever the
-- question's type, so cast it.
CREATE TABLE answers AS
WITH given AS (
    SELECT case_id, unnest(map_entries((value -> 'answers')::MAP(VARCHAR, JSON))) AS entry
    FROM files WHERE file = 'result'
)
SELECT
    case_id,
    entry.key AS question,
    entry.value ->> 'value' AS value,
    (entry.value ->> 'confidence')::DOUBLE AS confidence,
    nullif(entry.value -> 'probabilities', 'null') AS probabilities,
    entry.value ->> 'error' AS error
FROM given ORDER BY case_id, question;
