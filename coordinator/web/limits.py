"""What a request may ask for. docs/api.md lists these."""

SHORTEST_TOKEN, LONGEST_TOKEN = 16, 1024
LARGEST_BODY = 2**20
LARGEST_HEAD = 16 * 2**10
"""The URL and the headers together."""
SENDING_SECONDS = 15.0
"""For a request's head to arrive, and again for its body."""
ANSWERING_SECONDS = 600.0
MOST_CONNECTIONS = 256

LANES = {"ledger": 8, "consul": 4, "results": 2, "parked files": 4, "drivers": 8}
"""The requests that may wait on each at once. Together they leave threads for `/metrics`."""
LANE_WAIT_SECONDS = 5.0

LONGEST_TEXT = 1024
MOST_VALUES = 50
MOST_ROWS = 1000
MOST_IDS = 2000
MOST_TRAILS = 200
MOST_EVENTS = 100
CHARACTERS_SHOWN = 10_000
MOST_SERIES = 25
MOST_CSV_ROWS = 50_000
LARGEST_RESULT = 16 * 2**20
MOST_OPEN_JOBS = 10
MOST_OWN_JOBS = 2
MOST_RELEASES = 4
