"""`plugat evaluate`"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from plugat.data import Columns
from plugat.source import ModelSource
from plugat_attacks.pretrained import ENCODER, MASKED_LM
from plugat_attacks.settings import SEARCH, Settings
from plugat_cli.help import GroupedCommand
from plugat_cli.options import FILE, FOLDER, column_options, declared_options, model_options, option
from plugat_cli.progress import progress_bar

SERVER = "A running server"  # a heading in --help-all


def _percent(context: click.Context, parameter: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    percent: float = click.FLOAT(value.removesuffix("%"), parameter, context)
    # Someone who writes 0.8 means 80, and must not get a gate that always passes.
    if not 0 <= percent <= 100 or (0 < percent <= 1 and not value.endswith("%")):
        raise click.BadParameter("give a percentage, such as 80 or 0.5%.")
    return percent


@click.command(cls=GroupedCommand)
@model_options(required=False)
@option("--plugin", type=FILE, help="A plugin file, to set beside the base model.")
@option("--live", type=FILE, help="The plugin file that is in use now, to set beside the new one.")
@option("--data", type=FILE, required=True, help="Texts that training did not see, labelled or not.")
@option("--out", type=FOLDER, required=True, help="A folder for the report. A stopped run resumes from it.")
@declared_options(Settings, "settings")
@option(
    "--synonyms",
    default="wordnet",
    help="wordnet, masked-lm, or a file of neighbours or of vectors.",
    group=SEARCH,
)
@option("--masked-lm", default=MASKED_LM, metavar="NAME|DIR", help="For bert-attack and gbda.", group=SEARCH)
@option("--sentence-encoder", default=ENCODER, metavar="NAME|DIR", help="For --similarity.", group=SEARCH)
@option(
    "--fail-under", metavar="PERCENT", callback=_percent, help="Exit 1 if fewer texts withstand every attack."
)
# Never from the environment: a PLUGAT_URL meant for other commands must not aim an attack at production.
@click.option("--url", help="Attack a running plugat of yours, in place of --model.")
@option("--plugin-id", help="With --url: the plugin to set beside its base model.", envvar=None, group=SERVER)
@option(
    "--key",
    envvar=["PLUGAT_ADMIN_KEY", "PLUGAT_PREDICT_KEY"],
    help="With --url. Best set as PLUGAT_ADMIN_KEY, or as PLUGAT_PREDICT_KEY to attack as an outsider.",
    group=SERVER,
)
@column_options
def evaluate(
    *,
    source: ModelSource | None,
    plugin: Path | None,
    live: Path | None,
    data: Path,
    out: Path,
    synonyms: str,
    masked_lm: str,
    sentence_encoder: str,
    fail_under: float | None,
    url: str | None,
    plugin_id: str | None,
    key: str | None,
    columns: Columns,
    settings: Settings,
) -> None:
    """Attack a model, with and without a plugin, and report what gets through."""
    if url and click.get_current_context().get_parameter_source("model") is ParameterSource.ENVIRONMENT:
        source = None
    is_copy = source is not None and url is not None and "transfer" in settings.attacks
    if (source is None) == (url is None) and not is_copy:
        raise click.UsageError("Give either --model or --url. Only --attack transfer can use both.")
    if plugin_id and not url:
        raise click.UsageError("--plugin-id goes with --url. With --model, give --plugin FILE.")
    import plugat
    import plugat_attacks
    from plugat_attacks.edits.masked_lm import MaskedLM
    from plugat_attacks.edits.similarity import SentenceEncoder
    from plugat_attacks.victims.remote import remote_victims

    device = source.device if source else "auto"
    lm = MaskedLM(masked_lm, device=device)
    words = lm if synonyms.lower() == "masked-lm" else plugat_attacks.load_synonyms(synonyms)
    loaded = plugat.Plugin.load(plugin) if plugin else None
    model: Any
    if source is None or url is not None:
        model = remote_victims(str(url), plugin_id=plugin_id, key=key)
    else:
        model = source.load()
    with progress_bar() as progress:
        report = plugat_attacks.evaluate(
            model,
            data,
            plugin=loaded,
            live=plugat.Plugin.load(live) if live else None,
            plugin_name=plugin.name if plugin else plugin_id,
            settings=settings,
            columns=columns,
            synonyms=words,
            masked_lm=lm,
            encoder=SentenceEncoder(sentence_encoder, device=device),
            out=out,
            offline_copy=source.load() if source and is_copy else None,
            progress=progress,
        )
    click.echo(report.table())
    click.echo(f"\nThe full report, with the texts: {click.format_filename(out / 'report.html')}", err=True)
    if fail_under is not None and not report.passes(fail_under / 100):
        raise click.ClickException(
            f"Failed: {report.subject} is under {fail_under:g}%, or collapsed."
        )  # exit 1
