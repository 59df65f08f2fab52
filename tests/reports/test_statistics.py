from collections import Counter

import pytest

from spanmend.reports import statistics
from spanmend.reports.latex import macros_of
from spanmend.reports.paper_tables import clustered_by, read_paper_tables
from tests.reports.studies import study_database

pytestmark = pytest.mark.filterwarnings("error")


def test_intervals_and_tests_give_the_textbook_values():
    assert statistics.wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert statistics.mcnemar(1, 9) == pytest.approx(22 / 1024)
    assert statistics.wilcoxon([0, 0, 1, 2, 3, 4, 5, 6]) == pytest.approx(2 / 64)


def test_degenerate_data_gives_nothing():
    assert statistics.wilson(0, 0) is statistics.mcnemar(0, 0) is None
    assert statistics.wilcoxon([]) is statistics.wilcoxon([0, 0]) is None
    assert statistics.wilcoxon([3]) == 1
    for clusters in ({}, {(3, 5): 1}, {(1, 2): 4, (2, 4): 3, (0, 0): 1}, {(1, 0): 1, (1, 1): 1}):
        assert statistics.bootstrap(clusters) is None


def test_clusters_widen_the_interval_as_their_cases_agree():
    apart = statistics.bootstrap({(1, 1): 40_960, (0, 1): 40_960})
    together = statistics.bootstrap({(8192, 8192): 5, (0, 8192): 5})
    assert apart == pytest.approx(statistics.wilson(40_960, 81_920), abs=2e-4)
    assert together == (0.2, 0.8)


def test_counting_like_clusters_agrees_with_drawing_each(monkeypatch):
    clusters = Counter((number % 7, 3 + number % 5) for number in range(150))
    singly = statistics.bootstrap(clusters)
    monkeypatch.setattr(statistics, "_CLUSTERS_DRAWN_SINGLY", 0)
    assert statistics.bootstrap(clusters) == pytest.approx(singly, abs=0.005)
    assert statistics.bootstrap(dict(reversed(clusters.items()))) == statistics.bootstrap(clusters)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    database = study_database(tmp_path_factory.mktemp("study"), [3, 7, 11], 20)
    return database, read_paper_tables(database, "study")


def test_the_samples_add_up_to_the_numbers_of_the_views(study):
    database, tables = study
    assert {"unit_costs", "shrink_quality", "contiguity", "localisation"} < tables.keys()
    for table in tables.values():
        for column, samples in table.recipe.samples.items():
            rows = database.rows(
                f"SELECT k, sum(n::INT) / sum(d) AS ratio FROM ({samples}) s(k, id, n, d) "
                "WHERE n IS NOT NULL GROUP BY k"
            )
            ratios = {row["k"]: row["ratio"] for row in rows}
            for row in table.rows:
                assert row[column] == ratios.get(next(iter(row.values()))), table.recipe.name


def test_units_are_paired_with_mrs(study):
    tests = {row["unit"]: row for row in study[1]["unit_tests"].rows}
    single, widened, unsettled = tests["single_step"], tests["widened"], tests["last_step"]
    assert single["p_recovery"] == pytest.approx(2 * 0.5 ** single["only_mrs"])
    assert single["p_replaced"] is widened["p_recovery"] is None
    assert widened["mean_more_replaced"] == 2 and widened["p_replaced"] < 1e-9
    assert (unsettled["pairs"], unsettled["p_recovery"]) == (0, None)


def test_macros_have_distinct_names_of_letters(study):
    macros = [macro for table in study[1].values() for macro in macros_of(table, "")]
    assert len(dict(macros)) == len(macros) and all(name.isalpha() for name, _ in macros)
    assert dict(macros)["UnitRecoveryMrsShareWilson"] == "[94.0%, 100.0%]"


def test_one_seed_is_clustered_by_task(study, tmp_path):
    assert clustered_by(study[0]) == "seed"
    database = study_database(tmp_path, [3], 2)
    assert clustered_by(database) == "task"
    rows = read_paper_tables(database, "study")["span_shares"].rows
    assert {row["share_bootstrap_low"] for row in rows} == {None}


def test_a_study_with_no_cases_has_tables_all_the_same(tmp_path):
    rates = read_paper_tables(study_database(tmp_path, [], 0), "study")["rates"]
    assert rates.formatted().rows[1] == ["repaired", "0", "0", "0", "n/a", "n/a", "n/a"]
