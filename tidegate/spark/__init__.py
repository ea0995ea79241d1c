"""Lets a Structured Streaming job of your own follow the plan. What `__all__` lists is public API."""

from tidegate.spark.attachment import attach, kafka_options
from tidegate.spark.tidegate_attach import Attachment

__all__ = ["Attachment", "attach", "kafka_options"]
