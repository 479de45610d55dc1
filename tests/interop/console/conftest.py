from collections.abc import Iterator
from pathlib import Path

import pytest

from console.chromium import Browser


@pytest.fixture
def browser(tmp_path: Path) -> Iterator[Browser]:
    with Browser(tmp_path / "profile") as browser:
        yield browser
