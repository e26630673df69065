from pathlib import Path

import click

from microbench.cli import options


@click.command("publish")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("-o", "--output", type=options.PATH, required=True, metavar="DIR")
def command(sources: tuple[str, ...], output: Path) -> None:
    """Write or update a static site: an index, a page each, and comparisons."""
    from microbench.analysis import many
    from microbench.report import site, site_folder

    resolved, unread = many.in_full(many.expand(sources))
    options.warn_left_out(unread)
    site_folder.write(output, site.files(resolved))
    click.echo(f"Wrote {output / 'index.html'}", err=True)
