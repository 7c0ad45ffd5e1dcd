import sys

from skillway.skill_services.importing import import_all


def test_a_file_is_imported_although_a_library_has_blocked_a_module(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setitem(sys.modules, "blocked_module", None)
    (path := tmp_path / "beside_a_blocked_module.py").write_text("ANSWER = 42")
    [module] = import_all([str(path)])
    del sys.modules[module.__name__]
    assert module.ANSWER == 42
