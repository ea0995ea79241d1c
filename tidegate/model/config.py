"""The config file. The daemon and the agents can share one."""

import re
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from tidegate.model.connections import ConsulSettings, KafkaSettings, SparkSettings, check_address
from tidegate.model.fields import Arguments, ConfigPath, Duration, Name, Names, Section, Share
from tidegate.model.thresholds import Budget, Thresholds, ThresholdSet
from tidegate.model.topics import check_template


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(
            f"'{pattern}' is not a regular expression ({error}). For any text write .* rather than *"
        ) from error
    return pattern


def _check_handler(handler: str) -> str:
    if not re.fullmatch(r"[\w.]+:[\w.]+", handler):
        raise ValueError(f"'{handler}' does not name a function. Write it as module:function")
    return handler


def _check_field(path: str) -> str:
    if not re.fullmatch(r"[^.'?*\[\]]+(\.[^.'?*\[\]]+)*", path):
        raise ValueError(f"'{path}' is not a field. Write it like id or meta.id")
    return path


class Pipeline(Section):
    output: ConfigPath
    """The folder for Parquet files. The driver and every Spark worker must see it at this path."""
    wait_per_event: Duration = 0.0
    """Makes an executor wait this long for each event. For demos and load tests."""


class Consumer(Section):
    command: Arguments | None = None
    """Any program that joins the group. No shell is involved."""
    handler: Annotated[str, AfterValidator(_check_handler)] | None = None
    """A Python function, as `module:function`, that is called with each event."""
    pipeline: Pipeline | None = None
    spark_job: Arguments | None = None
    """A PySpark script and its arguments. The script calls `tidegate.spark.attach`."""
    id_field: Annotated[str, AfterValidator(_check_field)] | None = None
    """The JSON field that holds an event's id, such as `meta.id`. By default, the id is the Kafka key."""
    env: dict[Annotated[str, Field(pattern=r"^[^=\x00]+$")], str] = Field(default_factory=dict)
    """Added to the process's environment."""
    units: Annotated[int, Field(ge=1)] = 1
    """How many of a node's units one process takes."""
    stop_deadline: Duration = 30.0
    """How long a process has between SIGTERM and SIGKILL."""

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(kind is not None for kind in (self.command, self.handler, self.pipeline, self.spark_job)) != 1:
            raise ValueError("give exactly one of command, handler, pipeline and spark_job")
        return self

    @property
    def on_spark(self) -> bool:
        return self.pipeline is not None or self.spark_job is not None


class VirtualCluster(Thresholds):
    tenants: Names = ()
    """Reads every topic that `topic_template` gives to these tenants."""
    topic_pattern: Annotated[str, AfterValidator(_check_pattern)] | None = None
    """Reads every topic whose whole name matches this regular expression."""
    group: Annotated[str, Field(min_length=1)] | None = None
    """The consumer group. By default, the virtual cluster's name."""
    consumer: Consumer | None = None

    @property
    def selects_topics(self) -> bool:
        """If not, its topics are whichever its group already reads."""
        return bool(self.tenants or self.topic_pattern)

    @model_validator(mode="after")
    def _knows_what_to_read(self) -> Self:
        if self.consumer and (self.consumer.handler or self.consumer.pipeline) and not self.selects_topics:
            raise ValueError("its consumer has nothing to read. Add tenants or a topic_pattern")
        return self


class DaemonSettings(Section):
    interval: Annotated[Duration, Field(ge=0.1)] = 5.0
    """The time between rounds."""
    listen: Annotated[str, AfterValidator(check_address)] = "127.0.0.1:9464"
    """Where to serve `/metrics`, `/healthz`, `/readyz` and `/v1/status`."""


class NodeSettings(Section):
    name: Name | None = None
    """By default, the host name."""
    units: Annotated[int, Field(ge=0)] | None = None
    """How much this node can run. By default, its number of CPUs."""
    max_cpu: Annotated[Share, Field(le=1)] = 0.9
    """Above this CPU use, averaged over 30 seconds, the node starts nothing new."""
    max_memory: Annotated[Share, Field(le=1)] = 0.95
    """Above this memory use, the node starts nothing new."""


class TraceSettings(Section):
    directory: ConfigPath | None = None
    """By default, `traces` in the home folder."""
    keep: Annotated[Duration, Field(gt=0)] = 30 * 86400.0
    """Whole days older than this are deleted."""


class Config(Section):
    kafka: KafkaSettings = KafkaSettings()
    consul: ConsulSettings = ConsulSettings()
    spark: SparkSettings = SparkSettings()
    daemon: DaemonSettings = DaemonSettings()
    node: NodeSettings = NodeSettings()
    traces: TraceSettings = TraceSettings()
    topic_template: Annotated[str, AfterValidator(check_template)] = "{tenant}.{destination}"
    """How a tenant's topics are named."""
    budget: Budget = Budget()
    virtual_clusters: dict[Name, VirtualCluster] = Field(default_factory=dict)

    def group_of(self, name: str) -> str:
        return self.virtual_clusters[name].group or name

    def thresholds(self) -> ThresholdSet:
        """The part of the file that seeds Consul."""
        return ThresholdSet.model_construct(
            budget=self.budget,
            virtual_clusters={
                name: Thresholds.model_construct(
                    **{key: getattr(each, key) for key in Thresholds.model_fields}
                )
                for name, each in self.virtual_clusters.items()
            },
        )
