from blockmiss.studies.method_comparison.population import build_population
from blockmiss.studies.method_comparison.ranking import rank_methods, score_methods
from blockmiss.studies.method_comparison.study import run_method_comparison
from tests.studies.test_method_comparison import fit_scenario


def test_comparison_rejects_biased_methods_and_ranks_default_first():
    population = build_population(fit_scenario("interaction")[1])
    scores = score_methods(run_method_comparison(population, range(25), m=3))
    ranked = rank_methods(scores).set_index("method")
    assert not ranked.loc[["mean", "single", "pmm"], "valid"].any()
    assert ranked.index[0] == "default"
