import numpy as np

from raysearch.search.importance import importances


def test_a_planted_effect_is_found_and_a_setting_where_the_sampler_merely_gathered_is_not():
    random, idle = np.random.default_rng(0), []
    for _ in range(20):
        # The later trials mostly have the good switch, and all have one narrow range of the idle number.
        configs = [
            {
                "switch": bool(random.random() < (0.5 if at < 12 else 0.8)),
                "gamma": random.uniform(0.1, 1) if at < 12 else random.normal(0.3, 0.02),
                "rate": 10 ** random.uniform(-4, -2),
                "kind": str(random.choice(["a", "b", "c"])),
                "fixed": 3,
            }
            for at in range(40)
        ]
        scores = [
            0.035 * c["switch"] - 0.025 * (np.log10(c["rate"]) + 3) ** 2 + random.normal(0, 0.005) for c in configs
        ]
        shares = importances(configs, scores)
        assert shares["switch"] > 0.5 > shares["rate"] > 0.05
        assert "fixed" not in shares
        idle += [shares["gamma"], shares["kind"]]
    assert max(idle) < 0.05


def test_equal_scores_give_no_setting_any_share():
    assert importances([{"a": at % 2} for at in range(10)], [0.5] * 10) == {"a": 0}
