"""The ledger's tables as they are today. `migrations` holds the steps that lead here."""

from sqlalchemy import BigInteger, Boolean, Column, Double, ForeignKey, Integer, MetaData, String, Table

metadata = MetaData()

topics = Table(
    "topics",
    metadata,
    Column("topic", String, primary_key=True),
    Column("topic_id", String, nullable=False),
    Column("virtual_cluster", String, nullable=False),
    Column("owner", String, nullable=False),
)

offsets = Table(
    "offsets",
    metadata,
    Column("topic", String, ForeignKey("topics.topic"), primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("next_offset", BigInteger, nullable=False),
)

gaps = Table(
    "gaps",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("topic", String, nullable=False),
    Column("partition", Integer, nullable=False),
    Column("first_offset", BigInteger, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
    Column("found_at", Double, nullable=False),
)

batches = Table(
    "batches",
    metadata,
    Column("id", String, primary_key=True),
    Column("virtual_cluster", String, nullable=False),
    Column("owner", String, nullable=False),
    Column("committed_at", Double, nullable=False),
    Column("loaded", BigInteger, nullable=False),
    Column("dropped", BigInteger, nullable=False),
    Column("parked", BigInteger, nullable=False),
    Column("finished", Boolean, nullable=False, index=True),
)

batch_ranges = Table(
    "batch_ranges",
    metadata,
    Column("batch", String, ForeignKey("batches.id"), primary_key=True),
    Column("topic", String, primary_key=True),
    Column("partition", Integer, primary_key=True),
    Column("first_offset", BigInteger, nullable=False),
    Column("next_offset", BigInteger, nullable=False),
)

batch_files = Table(
    "batch_files",
    metadata,
    Column("batch", String, ForeignKey("batches.id"), primary_key=True),
    Column("path", String, primary_key=True),
    Column("staged_path", String, nullable=False),
    Column("kind", String, nullable=False),
    Column("events", BigInteger, nullable=False),
    Column("bytes", BigInteger, nullable=False),
)
