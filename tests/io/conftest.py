import pytest

from vicinal import read_table


@pytest.fixture
def read(tmp_path):
    """Write some text or bytes to a file, and read it as a table."""

    def read(content, name="birds.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, **options)

    return read
