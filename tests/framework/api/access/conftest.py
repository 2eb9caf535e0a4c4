import asyncio
from contextlib import AsyncExitStack

import pytest

from framework.api.server import LeaderSwitch, opened


@pytest.fixture
def stand_by(start_api):
    """Opens a standby for a leader. Gives its URL, and a way to tell it of another leader."""
    loop = start_api().on_loop(asyncio.get_running_loop)
    switch, stack = LeaderSwitch(), AsyncExitStack()

    def on_loop(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result(60)

    def follow(url):
        on_loop(switch.standby.follow(url))

    def start(leader, access):
        follow(leader.url)
        return on_loop(stack.enter_async_context(opened(switch, "127.0.0.1", 0, access))), follow

    yield start
    follow("")
    on_loop(stack.aclose())
