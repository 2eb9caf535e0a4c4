"""How large a definition may be. Each limit is well above real use, and bounds the time to read."""

LARGEST_FILE = 32 * 2**20  # bytes
LARGEST_APP = 2**20  # each of its tasks is launched with a copy
DEEPEST = 64
MOST_TOKENS = 2_000_000  # keys, values and punctuation; an app in full has about 250
MOST_MEMBERS = 10_000  # apps and groups in one document
MOST_INSTANCES = 100_000
MOST_CONSTRAINTS = 50
