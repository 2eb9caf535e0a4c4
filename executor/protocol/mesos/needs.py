"""What we need of Mesos, which the doctors of a node and of a cluster both check."""

LEAST_MESOS = (1, 9)  # the first with the call UPDATE_FRAMEWORK
PULL_TIMEOUT = "10mins"  # as long as the scheduler waits for a task to start
MANIFESTS = "an image needs Docker's manifest, as neither Mesos nor Clusterd pulls an OCI one"
