"""Credentials for tests. Each pair of a name and a secret serves as `auth` for requests."""

from framework.api.access.admission import Access
from framework.api.access.credentials import Credentials

ADMIN = ("operator", "admin-secret:0123456789")
READER = ("viewer", "reader-secret-0123456789")

TEXT = f"# name role secret\n{ADMIN[0]} admin {ADMIN[1]}\n\n{READER[0]} reader {READER[1]}\n"
ACCESS = Access(Credentials.parse(TEXT))


def credentials_file(folder):
    path = folder / "credentials"
    path.touch(0o600)
    path.write_text(TEXT)
    return path
