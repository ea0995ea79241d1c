"""Turning wanted sizes into what runs where. Internal."""
