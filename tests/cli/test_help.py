import re

import click
import pytest
from click.testing import CliRunner

from plugat_cli.help import GroupedCommand
from plugat_cli.options import option


def test_help_shows_the_common_options_and_help_all_adds_the_groups():
    @click.command(cls=GroupedCommand)
    @option("--rare", group="Tuning")
    @option("--common", required=True)
    def command(rare, common):
        click.echo(f"{rare} {common}")

    short, long = (CliRunner().invoke(command, [flag]).output for flag in ("--help", "--help-all"))

    assert "--common" in short
    assert "--help-all" in short
    assert "--rare" not in short
    assert long.index("--common") < long.index("Tuning:") < long.index("--rare")
    assert CliRunner().invoke(command, ["--rare", "a", "--common", "b"]).output == "a b\n"


@pytest.mark.parametrize("name", ["train", "refit", "finetune"])
def test_help_shows_at_most_15_options(plugat, name):
    short, long = (
        re.findall(r"^  -", plugat(name, flag)[1], re.MULTILINE) for flag in ("--help", "--help-all")
    )

    assert len(short) <= 15 < len(long)
