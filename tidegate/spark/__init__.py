"""Lets a Structured Streaming job of your own follow the plan. What `__all__` lists is public API."""

from tidegate.spark.attachment import Attachment, attach, kafka_options

__all__ = ["Attachment", "attach", "kafka_options"]
