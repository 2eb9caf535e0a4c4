"""What the command line decides about placing."""

from attrs import frozen

from framework.model.behavior import Behavior
from framework.model.offer import UNRESERVED
from framework.model.resources import Resources


@frozen
class Settings:
    role: str = UNRESERVED
    app_behavior: Behavior = Behavior.RESTRICTED
    job_behavior: Behavior = Behavior.RESTRICTED
    reserve: Resources | None = None  # for each free GPU under headroom, in place of the learned
    exclusive: bool = False  # no other framework shares the cluster, so offers are never declined
    refusals_per_round: int = 2000  # the most that are recorded
    keeps_accounts: bool = True
    require_binding: bool = False  # no GPU task may run as generic
