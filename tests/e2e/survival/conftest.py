import pytest


@pytest.fixture(autouse=True)
def _own_state_home(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
