"""The third stage: event names become tables, and fields become typed columns."""
