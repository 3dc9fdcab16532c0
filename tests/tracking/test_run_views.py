import yaml

from raysearch.tracking.run_views import DESCRIPTION_TAG, summary_view


def test_a_winning_fusion_gives_every_members_configuration_and_says_how_to_load_it(made_up, tmp_path):
    results = made_up(tmp_path).results
    configs = {f"pretrained#{at}": {"family": "pretrained", "model": {"groups": at}} for at in (4, 13)}
    fused = {"members": dict.fromkeys(configs, 0.5), "member_configs": configs, "bundle": "bundles/late"}
    results.models.insert(0, results.models.pop().model_copy(update=fused))
    view = summary_view(results, tmp_path)
    assert view.artifacts["best_config.yaml"].startswith("# This is only 'pretrained#4', one member")
    assert yaml.safe_load(view.artifacts["fusion.yaml"])["members"] == configs
    assert [yaml.safe_load(text) for name, text in view.artifacts.items() if "members/" in name] == [*configs.values()]
    assert all(text in view.tags[DESCRIPTION_TAG] for text in ("groups: 4", "groups: 13", "models:/emotions@winner"))
