"""The pipeline beside bare Spark jobs, in one run: `make bench NAME=pipeline`."""

import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from statistics import median
from typing import Any

import psutil
from pyspark.sql import SparkSession

from benchmarks.flow import parked_groups
from benchmarks.flow.bench import Bench, Timing, spark_processes
from benchmarks.report import Figure, conclude
from coordinator.sandbox.kafka import KafkaServer
from coordinator.sandbox.postgresql import PASSWORD, USER, PostgreSQLServer
from coordinator.sandbox.process import NO_CLOUD, free_ports, stop
from tidegate.agent.warden import Warden
from tidegate.downloads.maven import maven_jars
from tidegate.spark.launch import kafka_jars, local_session

EVENTS = 5_000_000
NAMES, NAMES_BATCH = 200, 200_000
REGION_RATE = 125_000
JDBC = "org.postgresql:postgresql:42.7.7"


def seconds(value: float) -> str:
    return f"{value:.2f} s"


def main() -> None:
    os.environ.update(NO_CLOUD)
    with ExitStack() as started:
        folder = Path(started.enter_context(tempfile.TemporaryDirectory(prefix="tidegate-bench-")))
        warden = started.enter_context(closing(Warden()))
        figures = list(_parked(folder))
        ports = free_ports(3)
        kafka = KafkaServer(folder / "kafka", ports[0], ports[1])
        postgresql = PostgreSQLServer(folder / "postgresql", ports[2], durable=True)
        started.callback(postgresql.remove)
        for server in (kafka, postgresql):
            process = server.start(warden)
            started.callback(stop, [process], warden)
            process.wait_until(server.ready)
        jars = ",".join(each.as_uri() for each in (*kafka_jars(), *maven_jars("postgresql-jdbc", [JDBC])))
        spark = started.enter_context(local_session(conf={"spark.jars": jars}))
        bench = Bench(spark, kafka.address, folder)
        small, large = bench.fill(EVENTS // 10), bench.fill(EVENTS)
        figures += [
            *_parquet(bench, spark, small, large),
            *_names(bench),
            *_postgresql(bench, postgresql, small),
        ]
    conclude("pipeline", figures)


def _run(title: str, job: Callable[..., Timing], *arguments: Any) -> Timing:
    timing = job(*arguments)
    batches = ", ".join(f"{each:.1f}" for each in timing.batches)
    print(
        f"{title}: {timing.seconds:.1f} s, in batches of {batches}",
        file=sys.stderr,
    )
    return timing


def _parquet(bench: Bench, spark: SparkSession, small: str, large: str) -> Iterator[Figure]:
    for job in (bench.bare_parquet, bench.pipeline) * 2:
        _run("Warming up", job, small)
    _, memory_of_a_tenth = _with_memory(spark, lambda: _run("A tenth of the events", bench.pipeline, small))
    bare, ours, memory = list[Timing](), list[Timing](), 0.0
    for _ in range(2):
        bare.append(_run("Bare Spark", bench.bare_parquet, large))
        timing, peak = _with_memory(spark, lambda: _run("The pipeline", bench.pipeline, large))
        ours, memory = [*ours, timing], max(memory, peak)
    base, best, cores = min(bare), min(ours), os.cpu_count() or 1
    yield Figure(
        f"{EVENTS:,} events to Parquet", best.seconds, "bare Spark", base.seconds, 2 * base.seconds, seconds
    )
    yield Figure(
        "CPU spent on tracing",
        best.tracing_seconds,
        "the pipeline",
        best.cpu_seconds,
        0.15 * best.cpu_seconds,
        seconds,
    )
    speed, bare_speed = (EVENTS / each.seconds / cores for each in (best, base))
    yield Figure("Events/s for each core", speed, "bare Spark", bare_speed, None, "{:,.0f}".format)
    yield Figure(
        f"Cores for {REGION_RATE:,} events/s",
        REGION_RATE / speed,
        "bare Spark",
        REGION_RATE / bare_speed,
        None,
        "{:.1f}".format,
    )
    yield Figure(
        "Memory",
        memory,
        "a tenth of the events",
        memory_of_a_tenth,
        1.25 * memory_of_a_tenth,
        "{:,.0f} MB".format,
    )


def _with_memory(spark: SparkSession, job: Callable[[], Timing]) -> tuple[Timing, float]:
    """In MB: the peak of all Python processes together, and what the JVM's heap still holds afterwards."""
    peaks, ended = [], threading.Event()

    def sample() -> None:
        while not ended.wait(0.5):
            with suppress(psutil.Error):
                peaks.append(
                    sum(each.memory_info().rss for each in spark_processes() if each.name() != "java")
                )

    threading.Thread(target=sample, daemon=True).start()
    try:
        timing = job()
    finally:
        ended.set()
    session: Any = spark
    runtime = session._jvm.Runtime.getRuntime()
    runtime.gc()
    return timing, (max(peaks) + runtime.totalMemory() - runtime.freeMemory()) / 1e6


def _names(bench: Bench) -> Iterator[Figure]:
    topics = (bench.fill(5 * NAMES_BATCH, names) for names in (1, NAMES))
    one, many = (_run("Event names", bench.pipeline, topic, "rows", NAMES_BATCH).batches for topic in topics)
    for title, ours, base in (
        (f"A batch with {NAMES} event names", median(many[1:]), median(one[1:])),
        ("The first, which makes their tables", many[0], one[0]),
    ):
        yield Figure(title, ours, "with one", base, 3 * base, seconds)


def _postgresql(bench: Bench, server: PostgreSQLServer, topic: str) -> Iterator[Figure]:
    url = server.url(server.create_database())
    jdbc_url, login = f"jdbc:{url.replace(f'{USER}@', '')}", {"user": USER, "password": PASSWORD}
    base = min(_run("JDBC", bench.bare_jdbc, topic, jdbc_url, login).seconds for _ in range(2))
    for mode in ("upsert", "append"):
        ours = _run(
            f"PostgreSQL {mode}", bench.pipeline, topic, {"url": url, "password": PASSWORD, "mode": mode}
        )
        yield Figure(
            f"{EVENTS // 10:,} events to PostgreSQL, {mode}",
            ours.seconds,
            "Spark's JDBC append",
            base,
            None,
            seconds,
        )


def _parked(folder: Path) -> Iterator[Figure]:
    full, light = folder / "full", folder / "light"
    parked_groups.fill(full, parked_groups.TENANTS)
    parked_groups.fill(light, parked_groups.ROUNDS)
    for words in (("list",), ("discard", "--yes")):
        ours, base = (parked_groups.command_seconds(home, *words) for home in (full, light))
        yield Figure(
            f"parked {words[0]}, among {parked_groups.GROUPS:,} groups",
            ours,
            "among 5,000",
            base,
            1.0,
            seconds,
        )


if __name__ == "__main__":
    main()
