"""The `coldrec` command. Each command imports its own code, so those that only read start fast."""

from __future__ import annotations

import logging
import os
import sys
import traceback
from importlib import metadata
from pathlib import Path
from typing import Annotated

import typer

from coldrec_spark import columns
from coldrec_spark.commands import destinations, terminal
from coldrec_spark.commands.failures import explained
from coldrec_spark.commands.labels import labelled, scale_text
from coldrec_spark.engine import stack
from coldrec_spark.errors import ColdrecError, ConfigError
from coldrec_spark.log import log
from coldrec_spark.settings.base import suggestion
from coldrec_spark.settings.gates import GATES
from coldrec_spark.settings.loading import Loaded, Secrets, as_written, load
from coldrec_spark.settings.source import GAP
from coldrec_spark.stored.summary import RunSummary

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
_secrets = Secrets()

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="The job's YAML file.")]
AsOf = Annotated[
    str | None,
    typer.Option(
        metavar="MOMENT", help="A date, or a moment such as 2025-06-30T15:00. Default: now."
    ),
]
Overrides = Annotated[
    list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Override a setting.")
]


def _known_gates(names: list[str] | None) -> list[str]:
    for name in {*(names or ())} - {*GATES}:
        raise ConfigError(f"--accept takes one of {', '.join(GATES)}.{suggestion(name, GATES)}")
    return names or []


Accepted = Annotated[
    list[str] | None,
    typer.Option(
        "--accept",
        metavar="GATE",
        callback=_known_gates,
        help="Go on this once, although this gate refuses.",
    ),
]


def _load(config: Path, overrides: list[str] | None, as_of: str | None = None) -> Loaded:
    return load(config, as_of, overrides or (), _secrets)


def _show_version(asked: bool) -> None:
    if asked:
        terminal.say(metadata.version("coldrec"))
        raise typer.Exit


@app.callback()
def coldrec(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    """Recommend new items, and recommend to users who are new to a domain.

    Exit status: 0 done, 2 bad config or input, 3 a quality gate refused, 1 anything else.
    """


@app.command()
def init(
    files: Annotated[
        list[Path],
        typer.Argument(help="A sales log, a catalog and its log, or two files of ratings."),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The config to write.")] = Path(
        "coldrec.yaml"
    ),
    encoding: Annotated[str, typer.Option(help="The files' text encoding.")] = "utf-8",
    job: Annotated[
        str | None, typer.Option(help="items, personal or cross_domain. Default: by the files.")
    ] = None,
) -> None:
    """Write a config with guesses for the given files."""
    from coldrec_spark.commands.init.guess import guess_config

    if output.exists():
        raise ConfigError(f"{output} exists already: name another with --output.")
    draft = guess_config(files, output.parent, encoding, job)
    output.parent.mkdir(parents=True, exist_ok=True)
    output.write_text(draft.text, encoding="utf-8")
    terminal.say(draft.text)
    if draft.gaps:
        raise ConfigError(
            f"Wrote {output}, but could not tell {', nor '.join(draft.gaps)}. "
            f"Replace each {GAP} in it, then run: coldrec check {output}"
        )
    dated = f" --as-of {draft.last_day}" if draft.last_day else ""
    terminal.say(f"Wrote {output}. Next: coldrec check {output}{dated}")


@app.command()
def check(config: ConfigPath, as_of: AsOf = None, overrides: Overrides = None) -> None:
    """Read the inputs, describe them, and say what looks wrong. The job is not run."""
    from coldrec_spark.commands.check import check

    loaded = _load(config, overrides, as_of)
    found = check(loaded)
    terminal.table(["what", "count"], labelled(found.counts))
    for name, scale in found.scales.items():
        terminal.say(scale_text(name, scale))
    if not found.warnings:
        dated = f" --as-of {as_of}" if as_of else ""
        terminal.say(f"\nNothing looks wrong. Next: coldrec run {config}{dated}")
        return
    terminal.say("\nLook at this before you run the job:")
    for warning in found.warnings:
        terminal.say(f"- {loaded.secrets.hide(warning)}")


@app.command()
def run(
    config: ConfigPath,
    as_of: AsOf = None,
    overrides: Overrides = None,
    summary: Annotated[
        Path | None, typer.Option(help="Write a JSON summary here, however the run ends.")
    ] = None,
    accepted: Accepted = None,
    tag: Annotated[
        str | None, typer.Option(help="A name by which `outcome` finds this run.")
    ] = None,
) -> None:
    """Run a job, and publish its tables if they pass the gates."""
    from coldrec_spark.commands.run import run
    from coldrec_spark.commands.runs import learned

    loaded = _load(config, overrides, as_of)
    if summary:
        destinations.check_file(loaded.config, summary, "summary")

    def report(result: RunSummary) -> None:
        if summary:
            summary.write_text(result.to_json(), encoding="utf-8")

    result, output = run(loaded, accepted or (), report, tag), loaded.config.output
    terminal.table(["what", "count"], labelled({k: n for k, n in result.counts.items() if n}))
    for line in learned(result):
        terminal.say(line)
    terminal.say(
        _secrets.hide(f"Published {', '.join(result.versions)} in {output.path or output.database}")
    )


@app.command()
def explain(
    config: ConfigPath,
    key: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="A user, or an item by its id or title.")
    ] = None,
    limit: Annotated[int, typer.Option(help="Rows to show.")] = 10,
    history: Annotated[
        list[str] | None,
        typer.Option(metavar="[DOMAIN=]ID", help="What if a user had this item? Repeat it."),
    ] = None,
    field: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="What if an item or user had this value?"),
    ] = None,
    overrides: Overrides = None,
) -> None:
    """Show one list with titles and reasons: a published one, or a what-if."""
    from coldrec_spark.commands import explain

    log.setLevel(logging.WARNING)
    own = _load(config, overrides).config
    if history or field:
        lines = explain.what_if(own, key, history or [], field or [], limit)
    elif key is None:
        raise ConfigError("Give the ID of an item or a user, or else --history or --field.")
    else:
        lines = explain.published_list(own, key, limit)
    terminal.say("\n".join(lines))


@app.command()
def evaluate(
    config: ConfigPath,
    as_of: AsOf = None,
    overrides: Overrides = None,
    report: Annotated[
        Path | None,
        typer.Option(help="The HTML report. Default: evaluation.html in a local output, or here."),
    ] = None,
) -> None:
    """Compare the methods with baselines on held-out data."""
    from coldrec_spark.commands.evaluate import evaluate

    own = _load(config, overrides, as_of).config
    report = destinations.report_file(own, report, "evaluation.html")
    for found in evaluate(own, report):
        terminal.findings(found)
    terminal.say(_secrets.hide(f"\nAdded to the table `{columns.EVALUATION}`. Report: {report}"))


@app.command()
def results(
    config: ConfigPath,
    as_of: AsOf = None,
    overrides: Overrides = None,
    report: Annotated[
        Path | None,
        typer.Option(help="The HTML report. Default: results.html in a local output, or here."),
    ] = None,
    limit: Annotated[int, typer.Option(min=1, help="The latest runs to look at.")] = 60,
) -> None:
    """Show how the published lists did, by the events that followed them."""
    from coldrec_spark.commands.results import results

    own = _load(config, overrides, as_of).config
    report = destinations.report_file(own, report, "results.html")
    results(own, report, limit)
    terminal.say(_secrets.hide(f"\nReport: {report}"))


@app.command()
def tune(
    config: ConfigPath,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="Default: CONFIG with .tuned.yaml.")
    ] = None,
    as_of: AsOf = None,
    overrides: Overrides = None,
) -> None:
    """Search settings on validation data, and write a config that is ready to run."""
    from coldrec_spark.commands.evaluate import tune

    output = output or config.with_suffix(".tuned.yaml")
    loaded = _load(config, overrides, as_of)
    destinations.check_file(loaded.config, output, "tuned config")
    tuned = tune(loaded, as_written(config), output)
    for key, value in tuned.changes.items():
        terminal.say(f"{'.'.join(key)}: {value}")
    terminal.say(
        f"Validation score {tuned.before:.4f} before, {tuned.after:.4f} after. Wrote {output}"
    )


@app.command()
def runs(
    config: ConfigPath,
    run_id: Annotated[str | None, typer.Argument(help="Show this run whole, as JSON.")] = None,
    limit: Annotated[int, typer.Option(help="Runs to show.")] = 20,
    overrides: Overrides = None,
) -> None:
    """Show the latest runs."""
    from coldrec_spark.commands.runs import show

    show(_load(config, overrides).config, run_id, limit)


@app.command()
def outcome(
    config: ConfigPath,
    tag: Annotated[str, typer.Argument(help="The run's --tag.")],
    overrides: Overrides = None,
) -> None:
    """Print a run's summary and exit with its status, which a cluster's master does not pass on."""
    from coldrec_spark.commands.runs import outcome

    outcome(_load(config, overrides).config, tag)


@app.command()
def rollback(
    config: ConfigPath,
    run_id: Annotated[
        str | None, typer.Argument(help="Default: the run before the live one.")
    ] = None,
    as_of: AsOf = None,
    overrides: Overrides = None,
    accepted: Accepted = None,
) -> None:
    """Restore an earlier run's tables, under today's rules."""
    from coldrec_spark.commands.rollback import rollback

    loaded = _load(config, overrides, as_of)
    done = rollback(loaded, run_id, accepted or ())
    moment = done.as_of_in(loaded.config.timezone)
    terminal.say(
        f"Restored run {done.model['restored_run_id']}, as of {moment}: {', '.join(done.versions)}"
    )


@app.command()
def export(
    config: ConfigPath,
    destination: Annotated[
        str, typer.Argument(help="A .jsonl, .parquet or .csv file, or a folder of parts.")
    ],
    kind: Annotated[str | None, typer.Option("--format", help="jsonl, parquet or csv.")] = None,
    raw_keys: Annotated[
        bool,
        typer.Option(
            "--raw-keys", help="In CSV, put no ' before a key that starts like a formula."
        ),
    ] = False,
    audiences: Annotated[
        bool, typer.Option("--audiences", help="Write each new item's users instead.")
    ] = False,
    flat: Annotated[
        bool, typer.Option("--flat", help="Write a row for each recommendation, with its title.")
    ] = False,
    shelves: Annotated[
        bool, typer.Option("--shelves", help="Write each user's shelves instead.")
    ] = False,
    by_person: Annotated[
        bool, typer.Option("--by-person", help="Write the audiences as a list for each user.")
    ] = False,
    as_of: AsOf = None,
    overrides: Overrides = None,
    accepted: Accepted = None,
) -> None:
    """Write the published lists as one row for each key, or for each recommendation."""
    from coldrec_spark.commands.export.command import export
    from coldrec_spark.commands.export.request import ExportRequest

    destination = destination if ":/" in destination else os.path.abspath(destination)
    own = _load(config, overrides, as_of).config
    request = ExportRequest.of(
        own,
        destination,
        kind,
        flat=flat,
        raw_keys=raw_keys,
        audiences=audiences,
        shelves=shelves,
        by_person=by_person,
    )
    export(own, request, own.moment, accepted or ())
    terminal.say(f"Exported to {destination}")


@app.command()
def erase(
    config: ConfigPath,
    user_ids: Annotated[list[str], typer.Argument(metavar="USER_ID...")],
    overrides: Overrides = None,
) -> None:
    """Remove users from the output, history included."""
    from coldrec_spark.commands.erase import erase

    erase(_load(config, overrides).config, user_ids)


@app.command()
def clean(config: ConfigPath, overrides: Overrides = None) -> None:
    """Delete files beyond the retention now. Runs do so by themselves, once a week."""
    from coldrec_spark.commands.context import Context

    Context.of(_load(config, overrides).config).clean(with_tables=True)


@app.command()
def submit_command(
    config: ConfigPath,
    master: Annotated[str | None, typer.Option(help="Spark's master URL.")] = None,
    archive: Annotated[
        str | None, typer.Option(help="The archive that scripts/pack built.")
    ] = None,
    local_jars: Annotated[
        bool, typer.Option("--local-jars", help="Name jar files, not Maven packages.")
    ] = False,
    deploy_mode: Annotated[str, typer.Option(help="client or cluster.")] = "client",
    image: Annotated[str | None, typer.Option(help="For Kubernetes: the container image.")] = None,
    overrides: Overrides = None,
) -> None:
    """Print the spark-submit line for the installed Spark."""
    from coldrec_spark.commands.submit import Submission

    submission = Submission(
        _load(config, overrides), master, deploy_mode, archive, image, local_jars
    )
    terminal.say(submission.line(config, overrides or ()))


def main(arguments: list[str] | None = None) -> None:
    _secrets.clear()
    stack.use_cluster_s_pyspark()
    with terminal.Progress(_secrets.hide):
        try:
            app(arguments, prog_name="coldrec")
        except SystemExit as ending:
            if ending.code:  # Databricks takes even an exit with status 0 for a failure
                raise
        except Exception as error:
            log.error("%s", explained(error) or traceback.format_exc())
            sys.exit(error.exit_status if isinstance(error, ColdrecError) else 1)


def submitted(job: str) -> None:
    """The entry point under spark-submit: `coldrec run`, for a config of the given job."""
    main(["run", *sys.argv[1:], "--set", f"job={job}"])
