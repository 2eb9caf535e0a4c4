"""The environment that has PyTorch and transformers beside this checkout."""

from tests.support.needs import ROOT, unavailable

_VENV = ROOT / ".venv-torch"


def torch_program(name):
    """The path of its `python` or its `torchrun`."""
    if not any(_VENV.glob("installed-*")):
        unavailable("PyTorch is not installed: run scripts/install-torch")
    return str(_VENV / "bin" / name)
