"""The API in the test's own process."""
