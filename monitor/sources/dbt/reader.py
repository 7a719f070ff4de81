"""Reads the artifacts of one dbt invocation."""

from monitor.lib.refusals import place
from monitor.lib.wording import count
from monitor.sources.context import Context, InputFile, PassedOver, Reading
from monitor.sources.dbt.artifacts import Manifest, RunResults, read_artifact
from monitor.sources.dbt.destination import destination
from monitor.sources.dbt.document import reading_of, unknown_nodes
from monitor.sources.dbt.invocation import Invocation
from monitor.sources.dbt.selection import never_reported

RAN_NOTHING = {"generate": "docs generate", "docs.generate": "docs generate", "compile": "compile"}


def read_invocation(file: InputFile, manifest_file: InputFile | None, context: Context) -> Reading:
    results = read_artifact(file, RunResults)
    if results.command in RAN_NOTHING:
        raise PassedOver(
            f"it comes from `dbt {RAN_NOTHING[results.command]}`, which compiles but runs nothing"
        )
    manifest = _manifest(manifest_file, results, context) if manifest_file or results.results else None
    unreported = never_reported(results, manifest) if manifest else []
    if manifest and unreported and manifest.metadata.invocation_id != results.metadata.invocation_id:
        context.note(
            f"its manifest.json has {count(len(unreported), 'node')} with no result: either those are"
            " newer, or dbt was interrupted. Only the invocation's own manifest can tell"
        )
        unreported = []
    if not (results.results or unreported):
        raise PassedOver("dbt selected no nodes, so nothing ran")
    invocation = Invocation(results, manifest, unreported)
    return reading_of(invocation, destination(invocation, context), context, file)


def _manifest(file: InputFile | None, results: RunResults, context: Context) -> Manifest | None:
    unknown_graph = "so it gives no dependencies, which a critical path needs"
    if file is None:
        context.note(f"it has no manifest.json beside it, {unknown_graph}")
        return None
    with place(file.name):
        manifest = read_artifact(file, Manifest)
    ids = [result.unique_id for result in results.results]
    known = len(ids) - len(unknown_nodes(results, manifest))
    if known * 2 < len(ids):
        context.note(f"its manifest.json knows only {known} of the {len(ids)} nodes, {unknown_graph}")
        return None
    if manifest.metadata.invocation_id != results.metadata.invocation_id:
        share = "all" if known == len(ids) else f"{known} of the"
        context.note(f"its manifest.json is from another invocation, and knows {share} {len(ids)} nodes")
    elif known < len(ids):
        context.note(f"its manifest.json lacks {len(ids) - known} of the nodes, which get no dependencies")
    return manifest
