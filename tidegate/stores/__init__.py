"""Consul and the ledger."""
