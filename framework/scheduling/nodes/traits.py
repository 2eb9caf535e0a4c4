"""The pool and the kind of GPU that an app asks for in its labels, against a node's attributes."""

import re
from functools import lru_cache

from attrs import frozen

from framework.model.app import App
from framework.model.node import Node

POOL = "pool"
GPU_MODEL = "gpu_model"
GPU_MEMORY = "gpu_memory_mib"


@frozen
class Traits:
    pool: str | None = None
    gpu_models: tuple[str, ...] = ()
    gpu_memory_mib: int | None = None

    @classmethod
    def of(cls, app: App, *, with_gpus: bool) -> "Traits":
        memory = None if app.gpu_profile else app.gpu_memory_mib
        return cls(app.pool, app.gpu_models, memory) if with_gpus else cls(app.pool)

    def unmet(self, node: Node) -> str | None:
        has = node.attributes
        if self.pool and has.get(POOL) != self.pool:
            return f"needs the pool {self.pool}; the node's is {has.get(POOL, 'not set')}"
        if self.gpu_models and not any(_names(has.get(GPU_MODEL, ""), m) for m in self.gpu_models):
            wanted = " or ".join(self.gpu_models)
            return f"needs the GPU model {wanted}; the node's is {has.get(GPU_MODEL, 'not set')}"
        memory = has.get(GPU_MEMORY, "")
        if self.gpu_memory_mib and not (memory.isdecimal() and int(memory) >= self.gpu_memory_mib):
            return (
                f"needs GPUs of {self.gpu_memory_mib} MiB; the node's have {memory or 'no figure'}"
            )
        return None


@lru_cache(maxsize=4096)
def _names(model: str, wanted: str) -> bool:
    """By whole words, in any case: `a10` names `NVIDIA_A10`, and not `NVIDIA_A100-SXM4`."""
    have, want = (" ".join(re.findall(r"[^\W_]+", text.casefold())) for text in (model, wanted))
    return f" {want} " in f" {have} "
