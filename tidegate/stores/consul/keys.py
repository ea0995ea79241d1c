"""The layout of the keys under the Consul prefix."""

LEADER = "leader"
THRESHOLDS = "thresholds"
HISTORY = "history"
NODES = "nodes"
DRIVERS = "drivers"
AUDITS = "audits"
JOBS = "jobs"
LEARNED = "learned"
OVERRIDES = "overrides"
NOTIFIED = "notified"
CANDIDATES = "candidates"
ORDERS = "log/orders"
CHANGES = "log/changes"
ARCHIVE = "archive"
CONFIG = "config"

PLAN = "plan"
# These are inside PLAN.
SUMMARY = "summary"
NODE_PLANS = "nodes"
VIRTUAL_CLUSTER_PLANS = "virtual_clusters"
WORKER_POOL_PLANS = "worker_pools"
POOL_PLANS = "pools"
JOB_PLANS = "jobs"
ROSTERS = "rosters"
TENANTS = "tenants"

FAREWELL = "@stopped"  # after a node's name, under NODES


def node_plan(node: str) -> str:
    return f"{PLAN}/{NODE_PLANS}/{node}"


def virtual_cluster_plan(name: str) -> str:
    return f"{PLAN}/{VIRTUAL_CLUSTER_PLANS}/{name}"


def job_plan(name: str) -> str:
    return f"{PLAN}/{JOB_PLANS}/{name}"


def driver(name: str) -> str:
    return f"{DRIVERS}/{name}"
