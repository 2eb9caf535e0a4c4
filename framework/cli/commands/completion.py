"""`framework completion`"""

import click


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands and ids in a shell.

    For bash, put this in ~/.bashrc: eval "$(framework completion bash)"
    """
    from click.shell_completion import shell_complete

    root = ctx.find_root().command
    shell_complete(root, {}, "framework", "_FRAMEWORK_COMPLETE", f"{shell}_source")
