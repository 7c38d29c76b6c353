"""The caps in the user's own respgate.toml, in a folder that has a file of its own."""

import pytest

from respgate.core.errors import GatewayError
from respgate.settings import files, trust

MINE = '[limits]\ndaily_usd = 5\nmonthly_usd = 50\nretries = 7\n[aliases]\nmine = "echo"\n'


@pytest.fixture(params=["trusted", "used alone"])
def load(tmp_path, request):
    config, project = tmp_path / "config", tmp_path / "project"
    for folder in (config, project):
        folder.mkdir()
    (project / ".env").write_text("XAI_API_KEY=k")
    if request.param == "trusted":
        trust.save_answer(config, project, trusted=True)

    def load(own, projects):
        (config / "respgate.toml").write_text(own)
        (project / "respgate.toml").write_text(projects)
        return files.load({"RESPGATE_HOME": str(config)}, project).config

    return load


@pytest.mark.parametrize(
    ("projects", "caps"),
    [("", (5, 50)), ("limits.daily_usd = 9", (9, 50)), ("limits.monthly_usd = 0", (5, 0))],
)
def test_a_cap_holds_unless_the_folder_sets_it(load, projects, caps):
    config = load(MINE, f'aliases.fast = "echo"\n{projects}')
    assert (config.limits.daily_usd, config.limits.monthly_usd) == caps
    assert (list(config.aliases), config.limits.retries) == (["fast"], None)


def test_caps_that_cannot_be_read_are_not_taken_for_none(load):
    with pytest.raises(GatewayError, match=r"config.respgate\.toml .* Did you mean daily_usd"):
        load("limits.daily_us = 5", "")
