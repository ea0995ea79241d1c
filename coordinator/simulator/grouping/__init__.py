"""Tenants in one shared group, in a group each, or in groups that adjust themselves."""
