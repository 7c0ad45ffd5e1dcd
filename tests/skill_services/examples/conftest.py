import pytest


@pytest.fixture(autouse=True)
def examples_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SKILLWAY_EXAMPLES_DIR", str(tmp_path))
    monkeypatch.delenv("SKILLWAY_EXAMPLES_SMTP_URL", raising=False)
    return tmp_path
