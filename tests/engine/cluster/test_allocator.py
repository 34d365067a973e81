"""A worker reuses freed memory while our tasks come, and then has its own setting back."""

from types import SimpleNamespace

from mesograph.engine.cluster import allocator


def test_only_the_last_task_restores_the_workers_own_limits(monkeypatch):
    limits, later = {}, []
    loop = SimpleNamespace(add_callback=lambda _, __, *call: later.append(call), call_later=None)
    worker = SimpleNamespace(loop=loop, memory_manager=SimpleNamespace(memory_limit=None))
    monkeypatch.setattr(allocator, "_mallopt", limits.__setitem__)
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")
    for _ in range(2):
        with allocator.reusing_memory(worker):
            pass
    trims = []
    for function, *arguments in later:
        function(*arguments)
        trims.append(limits[allocator.M_TRIM_THRESHOLD])
    assert trims == [allocator.USUAL_TRIM, 65536]
