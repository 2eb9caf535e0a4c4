"""Every word of the stored format. Users' states hold these, so none of them may ever change.

- To store a new field, give it a default and put its key in `added`.
- To store a new table or a new value of an enum, put it at the end of the words.
- To rename any of them in Python, leave its word alone and say what it is now in `renamed`.
- Anything else, such as dropping a key or changing its unit, needs a migration (migrations.py).
"""

from collections.abc import Mapping
from typing import Any

from attrs import field, frozen

from executor.protocol import gpus, video_spec, video_work
from framework.model import app, array, deployment, job, node, task, teams, usage, work
from framework.model.app_parts import checks, constraint, container, network
from framework.model.resources import Resources


@frozen
class Pins:
    """The stored words for the fields of a class, the values of an enum, or the tables."""

    words: str  # in the order in which they are written
    added: str = ""  # keys that are left out at their default, so that older rows stay as they are
    renamed: Mapping[str, str] = field(factory=dict)  # stored word: what Python calls it

    def names(self) -> dict[str, str]:
        """What Python calls each word."""
        return {word: self.renamed.get(word, word) for word in f"{self.words} {self.added}".split()}


TABLES = Pins(
    "facts apps folders releases deployments past_deployments tasks failures reservations work "
    "jobs next_runs runs histories quotas submitters usage usage_totals counted_until ended_unseen "
    "drains "
    "arrays array_results waiting_since"
)

KEYS: Mapping[type, Pins] = {
    app.App: Pins(
        "id cmd args video instances resources limits executor executor_resources user tty env "
        "secret_env secrets labels fetch container networks ports require_ports role "
        "accepted_roles constraints health_checks readiness_checks check backoff upgrade "
        "unreachable kill_selection kill_grace dependencies"
    ),
    app.Backoff: Pins("seconds factor max_seconds"),
    app.Fetch: Pins("uri extract executable cache dest_path"),
    app.Unreachable: Pins("inactive_after expunge_after"),
    app.Upgrade: Pins("minimum_health maximum_over"),
    array.Array: Pins(
        "id job indexes max_parallel env version created_at origins submitter retries is_stopped "
        "ended_at"
    ),
    array.ArrayResult: Pins("array_key index retries run"),
    checks.Check: Pins("type path port port_index command argv interval timeout delay"),
    checks.HealthCheck: Pins(
        "protocol path port port_index command grace_period interval timeout delay max_failures "
        "ignore_http_1xx ip_protocol"
    ),
    checks.ReadinessCheck: Pins(
        "name protocol path port_name interval timeout ready_statuses preserve_last_response"
    ),
    constraint.Constraint: Pins("field operator value"),
    container.Container: Pins("type image volumes linux"),
    container.CsiVolume: Pins(
        "container_path volume_id plugin access_mode access_type fs_type mount_flags "
        "stage_secrets publish_secrets context mode"
    ),
    container.ExternalVolume: Pins("container_path name options size_gib shared mode"),
    container.HostVolume: Pins("container_path host_path mode"),
    container.Image: Pins("name force_pull pull_secret privileged parameters"),
    container.Ipc: Pins("mode shm_size_mib"),
    container.Linux: Pins("seccomp ipc"),
    container.PersistentVolume: Pins("container_path size_mib type max_size_mib constraints"),
    container.Seccomp: Pins("profile unconfined"),
    container.SecretVolume: Pins("container_path secret"),
    deployment.Deployment: Pins("id version steps apps_before folders_before step"),
    deployment.Folder: Pins("id dependencies enforce_role"),
    deployment.Release: Pins(
        "owner app version configured", added="served erased steady submitter"
    ),
    gpus.Card: Pins("uuid model memory_bytes"),
    gpus.Devices: Pins("binding cards cause"),
    job.Job: Pins("id run description dependencies schedules restart", added="is_exec"),
    job.Restart: Pins("policy deadline"),
    job.Schedule: Pins("id cron timezone starting_deadline concurrency enabled"),
    network.Network: Pins("mode name labels"),
    network.Port: Pins("service_port name protocol labels container_port host_port network_names"),
    node.Drain: Pins("deadline"),
    node.Node: Pins("id hostname attributes region zone"),
    Resources: Pins("cpus mem disk gpus"),
    task.Failure: Pins("task message at"),
    task.Health: Pins("alive failures first_success last_success last_failure cause"),
    task.Reservation: Pins("id owner node role confirmed released_at"),
    task.Task: Pins(
        "id owner version configured node role resources staged_at ports reservation state "
        "started_at addresses health ready check killed_at unreachable_since written_off devices "
        "moving",
        added="kill_cause delisted_until rank gpu_profile",
    ),
    teams.TeamQuota: Pins("guarantee limit weight max_priority"),
    usage.Account: Pins("team app user"),
    usage.Meter: Pins("account gpus since"),
    usage.Use: Pins("account period start held idle", added="unmeasured"),
    video_spec.Plugin: Pins("function args version tensors batch_size when"),
    video_spec.Tensors: Pins("size fit dtype mean std store"),
    video_spec.Thumbnails: Pins("width quality"),
    video_spec.VideoSpec: Pins(
        "inputs output cpu_fallback fps watch keyframes_only tensors thumbnails contact_sheet "
        "plugin",
        added="listed_plugins replace mask path_pattern timezone since until stream exclude "
        "settle_seconds local_clock",
        renamed={"plugin": "lone_plugin"},
    ),
    video_work.FailedRecording: Pins("recording cause"),
    video_work.Progress: Pins(
        "recordings total done_before done_here frames decoders recording",
        added="other_frames failures",
    ),
    video_work.Summary: Pins(
        "recordings frames decoders failed failures",
        added="unreadable gone passed_over passed_over_names",
    ),
    work.History: Pins(
        "successes failures succeeded failed last_started_at", added="unknown followed"
    ),
    work.Run: Pins(
        "id job_id version created_at restart start_by tasks ended_at error",
        added="origins array_id index exit_code",
    ),
    work.RunTask: Pins("id state started_at ended_at", added="node rank"),
    work.Work: Pins(
        "owner configured began_at failures drained progress warnings summary error ended_at",
        added="members_finished is_broken exit_code",
    ),
}

# Of enums and literals.
VALUES: Mapping[Any, Pins] = {
    app.KillSelection: Pins("YOUNGEST_FIRST OLDEST_FIRST"),
    checks.CheckType: Pins("HTTP TCP COMMAND"),
    checks.IpProtocol: Pins("IPv4 IPv6"),
    checks.Protocol: Pins("HTTP HTTPS TCP MESOS_HTTP MESOS_HTTPS MESOS_TCP COMMAND"),
    constraint.Operator: Pins("UNIQUE CLUSTER GROUP_BY LIKE UNLIKE MAX_PER IS"),
    container.Containerizer: Pins("DOCKER MESOS"),
    container.DiskType: Pins("root path mount"),
    container.IpcMode: Pins("PRIVATE SHARE_PARENT"),
    container.Mode: Pins("RO RW"),
    deployment.Verb: Pins("StartApplication ScaleApplication RestartApplication StopApplication"),
    gpus.Binding: Pins("isolated bound generic"),
    job.Concurrency: Pins("ALLOW FORBID"),
    job.RestartPolicy: Pins("NEVER ON_FAILURE"),
    network.NetworkMode: Pins("host container/bridge container"),
    task.Move: Pins("evicted drained"),
    task.TaskState: Pins(
        "TASK_STAGING TASK_STARTING TASK_RUNNING TASK_KILLING TASK_UNREACHABLE TASK_FINISHED "
        "TASK_FAILED TASK_KILLED TASK_ERROR TASK_DROPPED TASK_LOST TASK_GONE "
        "TASK_GONE_BY_OPERATOR TASK_UNKNOWN"
    ),
    usage.Period: Pins("hour day month"),
    video_spec.Dtype: Pins("uint8 float16 float32"),
    video_spec.Fit: Pins("stretch crop letterbox"),
    video_spec.When: Pins("always moving"),
}

# Each member of a union is known by a key that it always has, and that no other member has.
TAGS: Mapping[Any, Mapping[str, type]] = {
    container.Volume: {
        "host_path": container.HostVolume,
        "secret": container.SecretVolume,
        "name": container.ExternalVolume,
        "volume_id": container.CsiVolume,
        "size_mib": container.PersistentVolume,
    },
}
