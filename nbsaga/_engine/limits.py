"""What nbsaga refuses, so that a runaway program fails and rolls back before it fills the memory."""

MAX_STEPS = 250_000
MAX_RETRIES = 100_000
MAX_NAME_LENGTH = 256
MAX_YEARS = 100
MAX_THREADS = 32
MAX_TEXT_LENGTH = 500
# Of what a callable returns, so many values are searched for work that was not done.
MAX_VALUES_SEARCHED = 10_000
