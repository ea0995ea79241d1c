"""The second stage: the user's filters, lookups, expressions and Python functions."""
