"""The `framework` command. Each subcommand's module is imported only when it is needed."""

from importlib import import_module

import click

COMMANDS = (
    "run",
    "validate",
    "schema",
    "frames",
    "output",
    "clips",
    "doctor",
    "simulate",
    "teardown",
    "state",
    "app",
    "job",
    "exec",
    "task",
    "node",
    "pool",
    "quota",
    "usage",
    "why",
    "completion",
)
FROM_MARATHON = {"marathon": "app", "group": "app", "deployment": "app deployments"}


class Subcommands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"{__name__}.commands.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in COMMANDS and not ctx.resilient_parsing:
            from difflib import get_close_matches

            meant = dict(zip(COMMANDS, COMMANDS, strict=True)) | FROM_MARATHON
            for close in get_close_matches(args[0], meant, 1):
                ctx.fail(f"No such command {args[0]!r}. Did you mean {meant[close]!r}?")
        return super().resolve_command(ctx, args)


@click.group(cls=Subcommands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mesos-gpu-framework")
def main() -> None:
    """Run Marathon apps and video work on one machine or on Mesos, treating GPUs as scarce.

    Most options can also be set as FRAMEWORK_<OPTION> in the environment.
    """
