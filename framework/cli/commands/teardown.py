"""`framework teardown`"""

from typing import Any

import click

from framework.cli.backend import backend_options, one_line_errors, read_backend
from framework.cli.client.output import Failure, counted
from framework.daemon.backend import Backend


@click.command()
@backend_options
def teardown(**options: Any) -> None:
    """Remove a stopped framework and all its tasks from Mesos.

    Give the options that it was run with. Its definitions stay in the state, so the next `run`
    registers anew and starts them again.
    """
    import asyncio

    backend = read_backend(options)
    if backend.master is None:
        raise click.UsageError("give --master: on one machine, tasks end with `framework run`")
    with one_line_errors():
        if not backend.shared and not backend.state_path().exists():
            raise Failure(f"there is no state at {backend.state_path()}")
        click.echo(asyncio.run(_tear_down(backend)))


async def _tear_down(backend: Backend) -> str:
    from framework.daemon.hosting import PATIENCE, open_service
    from framework.scheduling.settings import Settings

    async with open_service(backend, Settings(backend.role), backend.state_path()) as service:
        framework_id, tasks = service.state.framework_id, len(service.state.tasks)
        if framework_id is None:
            return f"The framework in {backend.where} is not registered."
        service.start()
        try:
            await service.connection(PATIENCE)
        finally:
            await service.stop(unregister=service.state.connection is not None)
    return (
        f"Unregistered {framework_id}, and ended {counted(tasks, 'task')}.\n"
        f"Its apps and jobs stay in {backend.where}, and the next `run` starts them again."
    )
