"""The options that `cli.options` adds to every command."""

import pytest
from typer.testing import CliRunner

from feedgym import Settings, make_scenario
from feedgym_baselines.cli.options import create_app, with_settings


def invoke_command(*arguments):
    """Invoke a command that builds its scenario twice. Return the result and parsed settings."""
    app, parsed = create_app("A test"), []

    @app.command()
    @with_settings
    def build_scenario(settings: dict, ceiling: str = "") -> None:
        make_scenario(**settings)
        parsed.append(make_scenario(**settings).settings)

    return CliRunner().invoke(app, ["build-scenario", *map(str, arguments)]), *parsed


@pytest.mark.parametrize("name", ["settings.json", ""])
def test_options_override_a_settings_file_or_directory(tmp_path, name):
    (tmp_path / "settings.json").write_text(Settings(preset="published", days=9).to_json())
    _, parsed = invoke_command("--settings", tmp_path / name, "--feed-size", 4)
    assert parsed == Settings(preset="published", days=9, feed_size=4)


@pytest.mark.parametrize(
    ("text", "message"), [("days = 3", "expected a JSON object of settings"), ("{", "line 1")]
)
def test_an_invalid_settings_file_is_named_in_the_error(tmp_path, text, message):
    (tmp_path / "s.json").write_text(text)
    (result,) = invoke_command("--settings", tmp_path / "s.json")
    assert "s.json: " in str(result.exception) and message in str(result.exception)


def test_repeated_list_and_mapping_options_accumulate():
    _, parsed = invoke_command(
        *("--hourly-activity", "1, 2", "--hourly-activity", "3"),
        *("--reward", "relevance=1", "--reward", "creator_gini=-1"),
    )
    assert parsed.hourly_activity == (1, 2, 3)
    assert parsed.reward == {"relevance": 1, "creator_gini": -1}


@pytest.mark.parametrize("option", ["--days", "--ceiling"])
def test_a_repeated_single_value_option_is_rejected(option):
    (result,) = invoke_command(option, 1, f"{option}=2")
    assert result.exit_code == 2 and "given 2 times" in result.output


def test_a_file_read_twice_is_logged_once(tmp_path):
    (tmp_path / "edges.txt").write_text("1 2\n2 3\n2 1\n")
    result, _ = invoke_command("--topology", tmp_path / "edges.txt", "--directed", "false")
    assert result.output.count("Read 3 users and 2 mutual edges") == 1
