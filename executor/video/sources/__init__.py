"""Finding recordings, and reading them wherever they are stored."""
