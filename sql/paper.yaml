# The tables for a paper, and the data of its figures. A table's first column names its rows.
# Where there is a `numerator` and a `denominator`, their `share` gets a Wilson interval.
# `samples` gives, for a column that is a ratio of sums, what each case adds to those sums, as
# (row, case id, numerator, denominator). The bootstrap resamples these by cluster.

- name: funnel
  caption: The cases that reach each stage.
  query: SELECT stage, cases FROM funnel

- name: endings
  caption: How the cases ended.
  query: FROM endings

- name: rates
  caption: Rates, each with the cases left out of it.
  query: SELECT rate, numerator, denominator, left_out, share FROM rates
  samples:
    share: |
      SELECT 'replay holds', id, ended <> 'diverged', 1 FROM compared_replays
      UNION ALL SELECT 'repaired', id, ended = 'repaired', 1 FROM searched
      UNION ALL SELECT 'passes by appending', id, append_passes, 1 FROM searched
      UNION ALL SELECT 'passes by replacing everything', id, replace_all_passes, 1 FROM searched
      UNION ALL SELECT 'recovered by a new suffix', id, ended = 'repaired', 1 FROM regenerated

- name: agreement
  caption: How closely the replays followed their recordings.
  query: SELECT compared, equal AS numerator, recorded AS denominator, share FROM agreement
  headings: {numerator: equal}
  samples:
    share: |
      SELECT 'exit codes', id, exit_codes_equal, exit_codes_recorded FROM replayed
      UNION ALL SELECT 'outputs', id, outputs_equal, outputs_recorded FROM replayed
      UNION ALL SELECT 'end states', id, len(end_state_differs) = 0, 1 FROM replayed
      UNION ALL SELECT 'verdicts', id, verdict_equal, 1 FROM replayed

- name: fix_rates
  caption: Rates of the fix loop, over the cases where each was evaluated. A flip is no repair.
  flows: [fix]
  query: |
    SELECT rate, numerator, evaluated AS denominator, left_out, share_of_evaluated AS share
    FROM fix_rates
  samples:
    share: SELECT rate, id, counts IS true, 1 FROM fix_outcomes WHERE eligible AND evaluated

- name: fix_rates_of_eligible
  caption: Rates of the fix loop, over all eligible cases, even those lost to an error or a cap.
  flows: [fix]
  query: |
    SELECT rate, numerator, eligible AS denominator, errors, share_of_eligible AS share
    FROM fix_rates
  samples:
    share: SELECT rate, id, (evaluated AND counts) IS true, 1 FROM fix_outcomes WHERE eligible

- name: flips_by_attempt
  caption: What each attempt of the fix loop gave. A case counts at its first flip.
  query: FROM flips_by_attempt

- name: span_shares
  caption: Failures by the length of the shortest span that repairs them. Length 0 is an insertion.
  flows: [repair, study]
  query: FROM span_shares
  headings: {length: span length}
  samples:
    share: |
      SELECT l.length, id, s.length IS NOT DISTINCT FROM l.length, 1
      FROM searched s, span_shares l

- name: span_groups
  caption: Failures by how many steps their repair replaces. "None" had no repair within the caps.
  flows: [repair, study]
  # A share of 0 for long spans would mostly say that they were not tried, so that row is left out.
  query: |
    SELECT steps_replaced, count(*) FILTER (coalesce(length, -1) BETWEEN low AND high) AS numerator,
        count(*) AS denominator, numerator / denominator AS share
    FROM searched, (VALUES ('0 or 1', 0, 1), ('2 to 4', 2, 4), ('5 or more', 5, 1e9), ('none', -1, -1))
        AS groups(steps_replaced, low, high)
    GROUP BY steps_replaced HAVING numerator > 0 OR steps_replaced <> '5 or more'
    ORDER BY steps_replaced
  samples:
    share: |
      SELECT steps_replaced, id, coalesce(length, -1) BETWEEN low AND high, 1
      FROM searched, (VALUES ('0 or 1', 0, 1), ('2 to 4', 2, 4), ('5 or more', 5, 1e9), ('none', -1, -1))
          AS groups(steps_replaced, low, high)

- name: unit_recovery
  caption: Recovery by repair unit, on the same failures with the same proposer.
  flows: [study]
  query: SELECT unit, numerator, denominator, left_out, share FROM unit_rates
  headings: {numerator: recovered}
  samples:
    share: SELECT unit, case_id, recovered, 1 FROM units

- name: unit_costs
  caption: >-
    Mean cost of each unit, over the failures that it recovers. "Times MRS" compares the actions
    replaced, over the failures that both recover.
  flows: [study]
  query: SELECT unit, mean_replaced, times_mrs, mean_inserted, mean_steps_executed FROM unit_rates
  headings:
    {mean_replaced: replaced, times_mrs: times MRS, mean_inserted: inserted, mean_steps_executed: executed}
  samples:
    mean_replaced: SELECT unit, case_id, replaced, 1 FROM units WHERE recovered
    times_mrs: |
      SELECT u.unit, case_id, u.replaced, m.replaced FROM units u JOIN units m USING (case_id)
      WHERE m.unit = 'mrs' AND m.recovered AND u.recovered

- name: unit_tests
  caption: >-
    Each unit paired with MRS: exact McNemar test of recovery, and Wilcoxon signed-rank test of the
    actions replaced where both recover. Two-sided, with no correction for multiple tests.
  flows: [study]
  query: |
    SELECT u.unit, count(u.recovered = m.recovered) AS pairs,
        count(*) FILTER (u.recovered AND NOT m.recovered) AS only_unit,
        count(*) FILTER (m.recovered AND NOT u.recovered) AS only_mrs,
        count(*) FILTER (m.recovered AND u.recovered) AS both_recover,
        sum(u.replaced - m.replaced) / nullif(both_recover, 0) AS mean_more_replaced,
        list_sort(list(u.replaced - m.replaced) FILTER (m.recovered AND u.recovered)) AS differences
    FROM units u JOIN units m USING (case_id) JOIN unit_rates r ON r.unit = u.unit
    WHERE m.unit = 'mrs' AND u.unit <> 'mrs' GROUP BY u.unit, position ORDER BY position
  headings:
    only_mrs: only MRS
    both_recover: both
    mean_more_replaced: more replaced
    p_recovery: McNemar p
    p_replaced: Wilcoxon p

- name: cause_recovery
  caption: Recovery by MRS, and by an explanation's causes, which need not be in one piece.
  flows: [study]
  query: SELECT unit, numerator, denominator, share FROM cause_unit_rates
  headings: {numerator: recovered}
  samples:
    share: SELECT unit, case_id, recovered, 1 FROM cause_units

- name: cause_costs
  caption: >-
    Mean actions removed, inserted and only given new ids, over the failures that both units
    recover, and the mean of the changed runs that were judged to find each, over all failures.
  flows: [study]
  query: |
    SELECT unit, mean_removed, mean_inserted, mean_carried, mean_runs_judged FROM cause_unit_rates
  headings:
    {mean_removed: removed, mean_inserted: inserted, mean_carried: new ids, mean_runs_judged: runs}
  samples:
    mean_removed: |
      SELECT unit, case_id, removed, 1 FROM cause_units
      QUALIFY bool_and(recovered) OVER (PARTITION BY case_id)
    mean_inserted: |
      SELECT unit, case_id, inserted, 1 FROM cause_units
      QUALIFY bool_and(recovered) OVER (PARTITION BY case_id)
    mean_runs_judged: SELECT unit, case_id, runs_judged, 1 FROM cause_units

- name: neighbour_rates
  caption: Does the minimal span still repair when it is shifted or cut by one step?
  flows: [study]
  query: FROM neighbour_rates
  headings: {numerator: repairs}
  samples:
    share: SELECT change, case_id, repairs, 1 FROM neighbours

- name: shrink_quality
  caption: How many steps longer than the exact minimum greedy shrinking ends.
  flows: [study]
  query: FROM shrink_quality
  samples:
    share: |
      SELECT excess_steps, case_id, greedy_length - shortest_length = excess_steps, 1
      FROM failures, shrink_quality

- name: contiguity
  caption: How often a smaller set of separate edits would do, by the length of the minimal span.
  flows: [study]
  query: FROM contiguity
  headings: {numerator: separate edits do}
  samples:
    share: SELECT shortest_length, case_id, separate_edits_do, 1 FROM failures

- name: localisation
  caption: Repaired failures with one planted fault, and how often a minimal span holds that step.
  flows: [study]
  query: FROM localisation
  headings: {kind: fault, numerator: in the span}
  samples:
    share: |
      SELECT kind, id, bool_or(step >= first AND step < first + greatest(length, 1)), 1
      FROM (SELECT id, length, unnest(tied_starts) AS first FROM repairs)
      JOIN (FROM planted WHERE NOT decoy QUALIFY count(*) OVER (PARTITION BY case_id) = 1)
          ON case_id = id
      GROUP BY kind, id

- name: method_recovery
  caption: >-
    Keeping a prefix, restarting, and continuing from the end, with one policy and one budget. The
    share is of trials. Steps are the policy's own, whether or not it recovered.
  query: |
    SELECT method, policy, cases, left_out, numerator, denominator, share_recovered, mean_kept,
        mean_steps FROM method_rates
  headings: {numerator: recovered, share_recovered: share, mean_kept: kept, mean_steps: steps}
  samples:
    share_recovered: SELECT method, case_id, recovered, trials FROM matched

- name: method_tests
  caption: >-
    Each method paired by case with keeping a prefix: the cases where it recovers more or less often,
    and two-sided Wilcoxon signed-rank tests of the recoveries and of the steps spent.
  query: |
    SELECT m.method, count(*) AS pairs, count(*) FILTER (m.recovered > k.recovered) AS better,
        count(*) FILTER (m.recovered < k.recovered) AS worse,
        list_sort(list(m.recovered - k.recovered)) AS paired_recovery,
        sum(m.steps - k.steps) / sum(m.trials) AS mean_more_steps,
        list_sort(list(m.steps - k.steps)) AS paired_steps
    FROM matched m JOIN matched k USING (case_id)
    WHERE k.method = 'keep' AND m.method <> 'keep' GROUP BY m.method ORDER BY m.method DESC
  headings: {p_recovery: recovery p, mean_more_steps: more steps, p_steps: steps p}

- name: router_rates
  caption: The router against fixed choices, and against the better choice for each case in hindsight.
  query: SELECT * EXCLUDE (mean_tokens) FROM router_rates
  headings: {numerator: recovered, share_recovered: share, mean_steps: steps}
  samples:
    share_recovered: SELECT strategy, case_id, recovered, trials FROM strategies

- name: span_lengths
  caption: Repairs by span length. Where every start ties, the repair marks no place in the run.
  query: FROM span_lengths
  headings: {length: span length}

- name: findings
  caption: What the search showed.
  query: FROM findings
  headings: {finding_kind: finding}

- name: repairs_by_replay
  caption: Repairs by how their replay went.
  flows: [repair, fix]
  query: FROM repairs_by_replay

- name: pick_accuracy
  caption: The model's pick of the step that went wrong, scored against the repairs.
  query: |
    SELECT certificate || if(every_start_ties, ', every start ties', '') AS repairs,
        right_picks AS numerator, answered AS denominator, unanswered, share_by_chance, share
    FROM pick_accuracy
  headings: {numerator: right, share_by_chance: by chance}
  samples:
    share: |
      SELECT certificate || if(every_start_ties, ', every start ties', ''), id, is_right, 1
      FROM picks WHERE pick IS NOT NULL

- name: explanation_pick_accuracy
  caption: The model's pick of the step that went wrong, scored against the explanations.
  query: |
    SELECT if(complete, 'complete', 'not complete') AS explanations, right_picks AS numerator,
        answered AS denominator, unanswered, no_step_blamed, share_by_chance, share
    FROM explanation_pick_accuracy
  headings: {numerator: right, share_by_chance: by chance}
  samples:
    share: |
      SELECT if(complete, 'complete', 'not complete'), id, is_right, 1
      FROM explanation_picks WHERE is_right IS NOT NULL

- name: answer_counts
  caption: Model-labelled answers.
  use: listing
  query: FROM answer_counts

- name: model_use
  caption: Requests to models.
  use: listing
  query: SELECT * EXCLUDE (seconds) FROM model_use

- name: repairs
  caption: The repairs with the longest spans, 25 at most.
  use: listing
  query: |
    SELECT id, steps, start, length, inserted, proposer, certificate
    FROM repairs ORDER BY length DESC, id LIMIT 25
  headings: {id: case}

- name: repaired_by_length
  caption: The share of failures repaired by replacing at most so many actions.
  use: curve
  flows: [repair, study]
  query: |
    SELECT length AS actions_replaced, (sum(numerator) OVER (ORDER BY length))::BIGINT AS numerator,
        denominator
    FROM span_shares WHERE length IS NOT NULL ORDER BY length

- name: repaired_by_steps
  caption: The share of failures repaired with at most so many steps executed for the case.
  use: curve
  query: |
    SELECT steps_executed, (sum(count(*)) OVER (ORDER BY steps_executed))::BIGINT AS numerator,
        (SELECT count(*) FROM cases WHERE id IN (SELECT id FROM searched) OR ended = 'repaired'
            OR ended = 'flipped' AND has_check) AS denominator
    FROM repairs JOIN cases USING (id) GROUP BY steps_executed ORDER BY steps_executed

- name: repaired_by_dollars
  caption: The share of failures repaired with at most so much spent on the case's requests.
  use: curve
  query: |
    WITH spent AS (
        SELECT coalesce(sum(cost::DECIMAL(38, 12)), 0)::DOUBLE AS dollars
        FROM repairs LEFT JOIN requests ON case_id = id AND NOT repeated GROUP BY id
    )
    SELECT dollars, (sum(count(*)) OVER (ORDER BY dollars))::BIGINT AS numerator,
        (SELECT count(*) FROM cases WHERE id IN (SELECT id FROM searched) OR ended = 'repaired'
            OR ended = 'flipped' AND has_check) AS denominator
    FROM spent WHERE (SELECT count(cost) = count(*) AND sum(cost) > 0 FROM model_use)
    GROUP BY dollars ORDER BY dollars
