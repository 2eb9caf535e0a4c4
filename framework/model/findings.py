"""What launches have shown of a node's GPUs. It is not stored."""

from attrs import frozen

from executor.protocol.gpus import Inventory


@frozen
class FailedStart:
    """Our executor did not start for one app, whose own settings may be the cause."""

    node_id: str
    settings: object  # those of them that reach the executor
    cause: str
    until: float


@frozen
class Findings:
    inventory: Inventory | None = None  # None: our executor did not start there
    cause: str = ""  # of that
    stale: bool = False  # still shown, but the next task may find out whether it holds

    def why_generic(self, counted: int) -> str:
        return self.inventory.shortfall(counted) if self.inventory else self.cause

    def generic(self, counted: int) -> int:
        """How many of the node's GPUs cannot be bound."""
        return max(counted - len(self.inventory.cards), 0) if self.inventory else counted

    def withheld(self, counted: int) -> int:
        """How many of them are unwell, with no spare card to take their place."""
        backed = counted - self.generic(counted)
        return max(backed - len(self.inventory.well), 0) if self.inventory else 0
