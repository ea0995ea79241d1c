"""Removing a tenant or some ids from everywhere, and keeping them from coming back."""
