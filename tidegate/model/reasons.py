"""The code of every reason and alert. They are public API, and their page is generated from here."""

from enum import StrEnum
from typing import Self

# The sections of that page.
SIZE = "Reasons for a size"
SIZING = "Alerts on sizing"
CONSUMERS = "Alerts on consumers"
MOVE = "Reasons for a move"
POOL_SIZE = "Reasons for a pool's size"
POOLS = "Alerts on pools"
REGION = "Alerts on the region"
WORKERS = "Worker pools"
AUDIT = "Alerts from the audit"


class Code(StrEnum):
    section: str
    meaning: str
    advice: str

    def __new__(cls, code: str, section: str, meaning: str, advice: str = "") -> Self:
        member = str.__new__(cls, code)
        member._value_, member.section, member.meaning, member.advice = code, section, meaning, advice
        return member

    # fmt: off
    ON_TIME = "on_time", SIZE, "The size keeps the delay"
    FALLING_BEHIND = "falling_behind", SIZE, "It grows, as the wait would pass the limit"
    CATCHING_UP = (
        "catching_up", SIZE, "The wait is near or past the limit, and the size is enough to bring it down",
    )
    SHRINK_PENDING = (
        "shrink_pending", SIZE, "Fewer consumers would do, but the rebalance has not yet paid for itself",
    )
    SURPLUS = "surplus", SIZE, "It shrinks, because fewer consumers keep the delay"
    IDLE = "idle", SIZE, "Nothing is waiting or arriving, so it rests at its least size"
    WAKE = "wake", SIZE, "It leaves zero, because events are waiting"
    FIRST_READING = "first_reading", SIZE, "The size holds until a second reading gives rates"
    UNKNOWN = "unknown", SIZE, "A reading is missing, so the size holds"
    LEARNING = "learning", SIZE, "A consumer's speed is not measured yet"
    HPA_TOLERANCE = (
        "hpa_tolerance", SIZE,
        "The HPA ignores a step within its tolerance, so the step is made larger or left out",
    )
    WHOLE_PODS = "whole_pods", SIZE, "It is rounded to whole pods, as each holds `consumers_per_pod`"
    HEADROOM = "headroom", SIZE, "`headroom` raised the size"
    MIN_CONSUMERS = "min_consumers", SIZE, "`min_consumers` raised the size"
    SCHEDULED_MINIMUM = "scheduled_minimum", SIZE, "The `schedule` raised the size"
    PAUSED = "paused", SIZE, "A [pause](on-call.md#orders) holds the size"
    PINNED = "pinned", SIZE, "A [pin](on-call.md#orders) holds the size"
    MOVING = "moving", SIZE, "It is stopped while a tenant [moves](tenants.md)"
    ROLLOUT = "rollout", SIZE, "Its pods or processes are being replaced, so it does not shrink"
    STANDING_STILL = "standing_still", SIZE, "Nothing is being committed, so the backlog adds no consumers"
    LARGE_JOB = "large_job", SIZE, "A [large job](spark.md#large-jobs) has asked for executors"

    LATE = "late", SIZING, "The delay is past `max_delay`", "Look at the other alerts for the cause"
    MAX_CONSUMERS = (
        "max_consumers", SIZING, "`max_consumers` holds the size down",
        "Raise it with `tidegate config set`",
    )
    OVER_BUDGET = (
        "over_budget", SIZING, "The `budget` holds the size down",
        "Raise it with `tidegate config set`",
    )
    TOO_FEW_PARTITIONS = (
        "too_few_partitions", SIZING, "The load needs more consumers than can get a partition",
        "Add the partitions that it names, once the load has lasted 5 minutes",
    )
    ASSIGNOR_LIMIT = (
        "assignor_limit", SIZING, "The range assignor would leave more consumers without a partition",
        "Change the consumers' setting that it names",
    )
    NO_CPU = (
        "no_cpu", SIZING, "More Spark executors are wanted, but their machines have no CPU for them",
        "Add a Spark worker on another machine",
    )
    HOT_PARTITION = (
        "hot_partition", SIZING, "One partition takes more than a consumer handles",
        "Spread its keys",
    )
    STUCK_PARTITION = (
        "stuck_partition", SIZING, "One partition has no commits while the others move",
        "Look at its next event",
    )
    OPEN_TRANSACTION = (
        "open_transaction", SIZING, "A transaction that is still open keeps consumers from reading on",
        "Have its producer commit or abort",
    )
    NO_GAIN = (
        "no_gain", SIZING, "More consumers or units got no more done, so the scale-up was undone",
        "Look at the destination, or at a worker pool's source",
    )
    REWOUND = (
        "rewound", SIZING, "The group's commits went back in the last 15 minutes",
        "Nothing, if that was meant",
    )
    RETENTION_RISK = (
        "retention_risk", SIZING, "Unread events will expire before they are handled",
        "Lengthen retention, or lift the limit that binds",
    )
    UNDER_REPLICATED = (
        "under_replicated", SIZING, "A broker is away or behind, so sizes do not shrink and no tenant moves",
        "Check the brokers. A rolling restart raises it too.",
    )
    FALLBACK = (
        "fallback", SIZING, "Readings have been unknown for longer than the delay",
        "As for `unknown_lag`",
    )
    DATA_LOST = (
        "data_lost", SIZING,
        "In the last 15 minutes, retention removed unread offsets, or a log was truncated or made again",
        "Lengthen retention, if that was the cause. Send the events again from their source.",
    )
    SLOW_PATTERN = (
        "slow_pattern", SIZING, "A `topic_pattern` takes too long to match, so some topics are unknown",
        "Rewrite it without nested or overlapping repeats, such as `(a+)+`",
    )
    UNKNOWN_LAG = (
        "unknown_lag", SIZING, "Kafka or the group cannot be read",
        "Check the brokers, and the rights of the login",
    )
    UNREADABLE_PARTITION = (
        "unreadable_partition", SIZING, "Some partitions cannot be read",
        "Check the brokers, and the rights of the login",
    )
    MOVE_PROPOSED = (
        "move_proposed", SIZING, "A tenant makes its neighbours late, and is not moved for you",
        "Run the command that it names, or give the tenant a virtual cluster in the file",
    )
    MOVE_WAITS = (
        "move_waits", SIZING, "A move has stopped nothing, as the two groups could not both start again",
        "Make the room that it names, or lift the order",
    )
    MOVE_FAILED = (
        "move_failed", SIZING, "Groups did not empty or start again, or offsets could not be copied",
        "Stop other members of those groups, check the login's rights, or run `tidegate logs NAME`",
    )
    NO_TOPICS = (
        "no_topics", SIZING, "No topic matches",
        "Check `tenants`, `topic_pattern`, `topic_template` and `group`",
    )

    CRASHING = (
        "crashing", CONSUMERS, "A process ended unasked, or could not start",
        "Run `tidegate logs NAME` on that node",
    )
    ROLL_STOPPED = (
        "roll_stopped", CONSUMERS, "The processes of a changed consumer crash, or do not become ready",
        "Run `tidegate logs NAME` on that node, and mend or revert the config",
    )
    UNSCHEDULABLE = (
        "unschedulable", CONSUMERS, "No node can start a process, or those asked for have not started",
        "Add units or nodes, or fix what the text names",
    )
    HANDLER_HUNG = (
        "handler_hung", CONSUMERS, "A handler has not returned from one event within its `timeout`",
        "Look at the event and at what the handler waits for, or set `kill_after`",
    )
    KAFKA_CONNECTION = (
        "kafka_connection", CONSUMERS, "A handler's connections to Kafka are lost or slow",
        "Check the brokers, and the network from that node",
    )
    HANDLER_FAILING = (
        "handler_failing", CONSUMERS, "A handler keeps raising on one event",
        "Fix the handler, or what it writes to",
    )
    PARKED = (
        "parked", CONSUMERS, "A pipeline or a handler set events aside in the last 15 minutes",
        "`tidegate parked list`",
    )
    DESTINATION_DOWN = (
        "destination_down", CONSUMERS, "A destination does not answer, so its events are being parked",
        "Bring it back. They are then replayed.",
    )
    TABLE_REJECTS = (
        "table_rejects", CONSUMERS, "A table rejects every row, so its events are being parked",
        "Mend the constraint or the column that the alert names. They are then replayed.",
    )
    CHANGES_PASSED_OVER = (
        "changes_passed_over", CONSUMERS, "Many changes lose to older arrivals, so rows may be out of date",
        "If the source's log started again, run the `tidegate new-history` that the alert gives.",
    )
    STORAGE_SLOW = (
        "storage_slow", CONSUMERS, "S3 takes over a second to answer a driver, or does not answer",
        "Check S3, and the network between it and that driver",
    )
    QUERY_FAILED = (
        "query_failed", CONSUMERS, "A Spark batch failed and runs again, or a driver waits for the ledger",
        "Read the driver's log",
    )
    COMMIT_FAILED = (
        "commit_failed", CONSUMERS, "A driver cannot commit to the group",
        "Remove other consumers from that group",
    )
    CANNOT_RESIZE = (
        "cannot_resize", CONSUMERS,
        "The driver runs in local mode, or its cluster manager takes no requests for executors",
        "Mend what the text names",
    )
    BUSY_UNKNOWN = (
        "busy_unknown", CONSUMERS,
        "The `busy_query` fails, or gives no share from 0 to 1. Sizing goes on without it.",
        "Mend what the text names",
    )
    HPA_CONFLICT = (
        "hpa_conflict", CONSUMERS, "An HPA resizes the same workload",
        "Pause its ScaledObject or delete it, or set `keda: true`",
    )
    HPA_MISSING = (
        "hpa_missing", CONSUMERS, "`keda: true` is set, but no HPA resizes the workload",
        "Add its ScaledObject, or see why KEDA made no HPA for it",
    )
    HPA_NOT_FOLLOWING = (
        "hpa_not_following", CONSUMERS, "KEDA's HPA does not apply the size",
        "`kubectl describe hpa`. Check its tolerance, its limits and its trigger.",
    )
    ROLLOUT_STALLED = (
        "rollout_stalled", CONSUMERS,
        "The workload's rollout does not go on. Sizing no longer waits for it.",
        "Finish the rollout, or undo it",
    )
    REPLICAS_RESET = (
        "replicas_reset", CONSUMERS, "Something else keeps overwriting the workload's replicas",
        "Take `replicas` out of the manifest that the named field manager applies",
    )
    WORKLOAD_UNREADABLE = (
        "workload_unreadable", CONSUMERS, "Kubernetes is away, or refuses to list the workload",
        "`tidegate doctor`",
    )
    RESIZE_FAILED = (
        "resize_failed", CONSUMERS, "Kubernetes is away, or refuses to resize the workload",
        "`tidegate doctor`",
    )
    TRACES_SHED = (
        "traces_shed", CONSUMERS, "A handler's traces were dropped, because its spool or disk is full",
        "`tidegate files` on that node",
    )
    RECORDER_UNHEALTHY = (
        "recorder_unhealthy", CONSUMERS, "A node cannot write or upload trace files",
        "`tidegate files` on that node",
    )

    FLOODS = "floods", MOVE, "A tenant makes its neighbours late, and the group cannot grow out of that"
    BURSTS = "bursts", MOVE, "A tenant has made its neighbours late several times"
    CALMED = "calmed", MOVE, "A tenant has calmed down, and returns home"
    ORDERED = "ordered", MOVE, "Someone ran `tidegate move`"
    ORDER_EXPIRED = "order_expired", MOVE, "That order has ended"

    CHEAPEST = "cheapest", POOL_SIZE, "No other set of nodes is clearly cheaper"
    NEEDS_ROOM = "needs_room", POOL_SIZE, "It launches nodes for processes that have no room"
    MIN_NODES = "min_nodes", POOL_SIZE, "It launches nodes to reach its minimum"
    CHEAPER_NODES = "cheaper_nodes", POOL_SIZE, "It launches nodes to replace dearer ones"
    SCALE_IN_PENDING = "scale_in_pending", POOL_SIZE, "It has more nodes than it needs, and will drain some"
    DRAIN_CALLED_OFF = "drain_called_off", POOL_SIZE, "It needs a draining node after all"
    POOL_HELD = "pool_held", POOL_SIZE, "The region is paused, or a pool or some nodes cannot be seen"
    UNNEEDED = "unneeded", POOL_SIZE, "A node leaves, because the others have room for its work"
    SPOT_NOTICE = "spot_notice", POOL_SIZE, "A node leaves, because EC2 is taking it back"
    NEVER_REPORTED = "never_reported", POOL_SIZE, "A node is terminated, because its agent never reported"
    REPLACING = "replacing", POOL_SIZE, "It is replacing nodes, new before old"
    OUTDATED = "outdated", POOL_SIZE, "A node leaves, because its group now launches something else"
    TOO_OLD = "too_old", POOL_SIZE, "A node leaves, because it is past `max_age`"
    SPOT_AT_RISK = "spot_at_risk", POOL_SIZE, "A node leaves, because EC2 may soon take it back"
    LIFECYCLE_HOOK = "lifecycle_hook", POOL_SIZE, "A node drains, while a hook delays its termination"

    LAUNCH_FAILED = (
        "launch_failed", POOLS,
        "EC2 launched nothing, or the agent never reported. Other pools are used meanwhile.",
        "Check quotas, the launch template and its user data",
    )
    POOL_FULL = (
        "pool_full", POOLS, "Consumers have no room, and the pool can add none",
        "Raise `max_nodes` or the group's maximum, or add a pool",
    )
    POOL_UNREADABLE = (
        "pool_unreadable", POOLS, "AWS is away, or refuses to describe the pool",
        "`tidegate doctor`",
    )
    POOL_PARTLY_READ = (
        "pool_partly_read", POOLS,
        "A pool's warm pool, hooks, template or ages cannot be read. It still scales.",
        "`tidegate doctor`",
    )
    POOL_CALL_FAILED = (
        "pool_call_failed", POOLS, "AWS is away, or refuses to change the pool",
        "`tidegate doctor`",
    )
    NODE_SILENT = (
        "node_silent", POOLS, "Nodes have no agent that reports",
        "Check them, and their way to Consul",
    )
    REPLACEMENT_BLOCKED = (
        "replacement_blocked", POOLS, "Nodes are due to be replaced, but their work has nowhere to go",
        "Raise the pool's maximum, or fix what the text names",
    )
    DRAIN_STUCK = (
        "drain_stuck", POOLS, "A node has not emptied within `boot_deadline`. It is never forced.",
        "Read its agent's log",
    )

    NO_LEADER = "no_leader", REGION, "No daemon holds the leader's lock", "Start one, or read its log"
    STALE_PLAN = (
        "stale_plan", REGION, "No daemon has published a plan for several rounds",
        "Start one, or read its log",
    )
    LEADER_STALLED = (
        "leader_stalled", REGION, "The daemon that holds the lock makes no plan, and no standby took over",
        "Mend what the text says that it waits for, or start a standby on another machine",
    )
    CONSUL_SLOW = (
        "consul_slow", REGION,
        "Consul's replies to a daemon take more than a second, so its rounds are late",
        "Check the network between that daemon and Consul, and Consul's load",
    )
    SIZES_HELD = (
        "sizes_held", REGION, "The daemon cannot use Consul, or read what it holds",
        "Check Consul and the token, or see `unknown_format`",
    )
    UNKNOWN_FORMAT = (
        "unknown_format", REGION,
        "A later release wrote a key in Consul, or migrated the ledger. Sizes hold, and nothing is lost.",
        "[Finish the upgrade](upgrades.md#unknown-formats), or restore a backup",
    )
    INVALID_THRESHOLDS = (
        "invalid_thresholds", REGION, "Consul's thresholds were refused",
        "`tidegate config rollback`",
    )
    INVALID_CONFIG = (
        "invalid_config", REGION, "A changed config file was refused, and the last good one stays in force",
        "Mend the file. A restart would fail until then.",
    )
    CONFIG_DIFFERS = (
        "config_differs", REGION, "A daemon's config file differs from the config in force",
        "Give every daemon the same file. If the leader's is the right one, `touch` it.",
    )
    RESTART_NEEDED = (
        "restart_needed", REGION, "The config file has changes that apply only after a restart",
        "Restart the process that it names",
    )
    THRESHOLDS_NOT_APPLIED = (
        "thresholds_not_applied", REGION, "A threshold was changed in the file, but Consul's is in force",
        "`tidegate config apply`, or set `thresholds_from: file`",
    )
    SECOND_CONSUL = (
        "second_consul", REGION,
        "The daemon uses its home's Consul, but this machine's agent holds a region too",
        "Set `consul.url` to the one that is meant, and restart",
    )
    INVALID_OVERRIDES = (
        "invalid_overrides", REGION, "Consul's orders cannot be read",
        "Give any order, which replaces them all",
    )
    REGION_UNREACHABLE = (
        "region_unreachable", REGION, "`status --all-regions` cannot read a region",
        "Check that region's Consul",
    )
    TENANT_IN_TWO_REGIONS = (
        "tenant_in_two_regions", REGION, "`status --all-regions` found a tenant in two regions",
        "Remove the tenant from one",
    )
    HISTORY_NOT_KEPT = (
        "history_not_kept", REGION, "The leader cannot store the history, so the report may lack this time",
        "See whether Consul takes writes and has room",
    )
    THREAD_FAILED = (
        "thread_failed", REGION, "A background thread met an unexpected error in the last ten minutes",
        "That process's log has the traceback",
    )
    NOTIFICATION_FAILED = (
        "notification_failed", REGION, "A channel under `notifications` does not take its messages",
        "`tidegate notifications test`",
    )
    DUPLICATE_NODE = (
        "duplicate_node", REGION, "Two agents have one name, and one of them runs nothing",
        "Give one another name with `--node`, or stop it",
    )
    HOME_UNWRITABLE = (
        "home_unwritable", REGION,
        "An agent cannot write to its home, so it may not start or change consumers",
        "Free space on that disk, or mend the folder's permissions",
    )
    NODE_LOST = (
        "node_lost", REGION,
        "A node outside a pool stopped reporting in the last half hour, and its agent was not stopped",
        "Check the machine, its agent, and its way to Consul",
    )
    CONSUL_FLAPPING = (
        "consul_flapping", REGION, "An agent's reports to Consul have failed three times in a minute",
        "Check the network between that node and Consul",
    )
    NODE_UNHEALTHY = (
        "node_unhealthy", REGION, "A node is past `max_cpu` or `max_memory`",
        "Add nodes, or lower its `units`",
    )
    UNREADABLE_REPORT = (
        "unreadable_report", REGION, "A node's or a driver's report is damaged",
        "Find out what wrote that key",
    )

    IN_TIME = "in_time", WORKERS, "Jobs are in time, so it keeps what its workers use"
    GROWING_LOCALLY = "growing_locally", WORKERS, "Jobs wait, and nodes can still add workers"
    SETTLING = "settling", WORKERS, "It is too early to tell whether the wait lasts"
    JOBS_WAIT = "jobs_wait", WORKERS, "Jobs wait, so it asks for more units"
    UNITS_COMING = (
        "units_coming", WORKERS, "It waits for the units that it asked for",
        "If they never come, add a pool or raise its `max_nodes`",
    )
    MIN_UNITS = "min_units", WORKERS, "`min_units` raised the size"
    MAX_UNITS = "max_units", WORKERS, "Alert: `max_units` holds the size down", "Raise it"
    JOBS_LATE = (
        "jobs_late", WORKERS, "Alert: a job has waited longer than `max_wait`",
        "`tidegate sources waits`",
    )
    SOURCE_FAILING = "source_failing", WORKERS, "Alert: a source's last run failed", "`tidegate sources`"
    WAITS_UNKNOWN = (
        "waits_unknown", WORKERS, "Alert: the ledger or Prometheus gives no wait times, so the size is held",
        "`tidegate doctor`",
    )
    INGESTION_UNHEALTHY = (
        "ingestion_unhealthy", WORKERS,
        "Alert on the region: a node's workers cannot use the ledger, or do not report",
        "Read that agent's log",
    )

    EVENTS_MISSING = (
        "events_missing", AUDIT, "Events are missing, and no repair is under way",
        "`tidegate audit --dry-run` names them and their [cause](audit.md#causes)",
    )
    ROWS_VANISHED = (
        "rows_vanished", AUDIT, "Rows that were loaded are gone",
        "`missing restore`, or `missing write-off` if that was meant",
    )
    REPAIR_NEEDS_APPROVAL = (
        "repair_needs_approval", AUDIT, "More than `audit.approval_above` are missing",
        "`missing approve` shows them, and asks",
    )
    AUDIT_INCOMPLETE = (
        "audit_incomplete", AUDIT, "A part of the books could not be checked",
        "Mend what the text names",
    )
    AUDIT_OVERDUE = "audit_overdue", AUDIT, "A scheduled audit is half an hour late", "`tidegate jobs`"
    # fmt: on
