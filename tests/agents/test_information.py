"""In this model a seller who believes in the slope b adds ability · b to its clicks."""

import networkx as nx
import numpy as np
import pytest
from models import Scripted, Seller, best, frames, mse, sellers

import abm


def believed(frame):
    """The slope that each agent acted on, from its report alone."""
    return ((frame.report_x_1 - frame.type_clicks) / frame.type_ability).to_numpy()


@pytest.mark.parametrize(
    ("belief", "expected"),
    [
        (abm.Myopic(), [2, 3, 5, 9]),
        (abm.Lagged(1), [1, 2, 3, 5]),
        (abm.Lagged(2), [1, 1, 2, 3]),
        (abm.Adaptive(0.25), [1.25, 1.6875, 2.515625, 4.13671875]),
    ],
)
def test_the_published_rule_is_remembered_and_the_perturbation_is_todays(belief, expected):
    learner = Scripted(slopes=(2, 3, 5, 9), perturbation=0.1)
    for frame, slope, published in zip(
        frames(sellers(belief), learner, 4, agents=20), expected, learner.slopes, strict=True
    ):
        assert believed(frame) == pytest.approx(slope + frame.offer_weight_1 - published)


def test_a_lag_applies_to_the_cutoff_too():
    scenario = sellers(abm.Lagged(2), allocation=abm.Capacity(0.3))
    seen = frames(scenario, Scripted(), 6, agents=50)
    assert [f.expected_cutoff[0] for f in seen[3:]] == pytest.approx(
        [f.cutoff[0] for f in seen[:3]]
    )


def test_honest_and_blind_agents_mix_by_group():
    population = abm.Mixture(
        honest=(0.5, abm.Group(Seller, belief=abm.Honest())),
        blind=(0.5, abm.Group(Seller, belief=abm.Blind())),
    )
    (frame,) = frames(sellers(population=population), Scripted(slopes=(2,), perturbation=0.5), 1)
    assert believed(frame) == pytest.approx(np.where(frame.group == "blind", 2, 0))


@pytest.mark.parametrize(
    ("belief", "slope"), [(abm.Blind(), 0.874573), (abm.Lagged(1), 0.804640)], ids=["blind", "lag"]
)
def test_blind_agents_lead_the_experiment_to_retrainings_answer(belief, slope):
    learner, ends = abm.Iterative(perturbation=[0, 0.1], step=0.3, refit_intercept=True), []
    for replicate in range(8):
        model = abm.Simulation(sellers(belief), learner, agents=30_000, replicate=replicate)
        model.run(100)
        ends.append(model.planner.state["params"][1])
    bias = 0.01  # of the finite perturbation and the stale intercept; the answers differ by 0.07
    assert np.mean(ends) == pytest.approx(slope, abs=bias + 4 * np.std(ends) / np.sqrt(7))


def test_inattention_thins_the_ability_to_game():
    scenario, agents = sellers(abm.Inattentive(0.4)), 20_000
    (frame,) = frames(scenario, Scripted(), 1, agents=agents)
    assert set(believed(frame).round(6)) == {0, 1}
    assert believed(frame).mean() == pytest.approx(0.4, abs=4 * np.sqrt(0.24 / agents))
    mean, variance = 0.4 * 0.75, 0.4 * 0.75 - (0.4 * 0.75) ** 2
    assert abm.solve(scenario).params == pytest.approx(best(mean, variance), abs=1e-3)


def test_misreading_adds_its_variance():
    scenario, agents = sellers(abm.Noisy([0, 0.5])), 20_000
    (frame,) = frames(scenario, Scripted(), 1, agents=agents)
    assert believed(frame).std() == pytest.approx(0.5, abs=4 * 0.5 / np.sqrt(2 * agents))
    assert abm.solve(scenario, at=[0, 1]).objective == pytest.approx(-mse(0, 1) - 0.1875, abs=1e-3)


def test_news_travels_one_edge_a_period():
    scenario = sellers(abm.WordOfMouth(nx.path_graph(5), informed=[0]))
    seen = [believed(f) for f in frames(scenario, Scripted(slopes=(9,)), 3, agents=5)]
    expected = [[9, 1, 1, 1, 1], [9, 5, 1, 1, 1], [9, 5, 3, 1, 1]]
    assert np.array(seen) == pytest.approx(np.array(expected))


def test_direction_weights_trust_and_loners():
    graph = nx.DiGraph()
    graph.add_nodes_from("abcde")
    graph.add_weighted_edges_from([("b", "a", 3), ("b", "c", 1), ("a", "d", 1)])
    scenario = sellers(abm.WordOfMouth(graph, informed=["a"], trust=0.5))
    last = frames(scenario, Scripted(slopes=(9,)), 2, agents=5)[-1]
    assert believed(last) == pytest.approx([9, 4, 1, 1, 1])


def test_a_large_network_stays_sparse():
    scenario = sellers(abm.WordOfMouth(nx.cycle_graph, informed=0.1))
    (frame,) = frames(scenario, Scripted(slopes=(2,)), 1, agents=100_000)
    assert (believed(frame) > 1.5).sum() == 10_000


def test_a_graph_of_the_wrong_size_is_refused():
    with pytest.raises(abm.InputError, match="5 nodes for 9 agents"):
        frames(sellers(abm.WordOfMouth(nx.path_graph(5))), Scripted(), 1, agents=9)
