import os
import subprocess
import sys
from functools import partial
from operator import call

from tilingqc.process_pool import WORKER_EXIT_ERRORS, run_in_processes
from tilingqc.stats import parallel


def collect_results(tasks, **options):
    results = {}
    for index, future in run_in_processes(call, tasks, **options):
        has_died = isinstance(future.exception(), WORKER_EXIT_ERRORS)
        results[index] = "died" if has_died else future.result()
    return [results[index] for index in range(len(tasks))]


def test_worker_exit_during_a_task_fails_only_that_task():
    tasks = [partial(abs, -1), partial(os._exit, 9), partial(abs, -3)]
    assert collect_results(tasks, worker_count=1) == [1, "died", 3]


def test_worker_exit_during_startup_fails_only_one_task(tmp_path):
    marker = str(tmp_path / "has_exited")
    source = f"import os\nif not os.path.exists({marker!r}): os.mkdir({marker!r}); os._exit(9)"
    tasks = [partial(abs, -1)] * 3
    results = collect_results(tasks, worker_count=1, initializer=partial(exec, source))
    assert sorted(results, key=str) == [1, 1, "died"]


def test_child_of_a_worker_inherits_its_fraction_of_the_cores(monkeypatch):
    monkeypatch.setattr(parallel, "CORE_COUNT", 14)
    source = (
        "import os; from tilingqc.stats.parallel import get_thread_count; "
        "print(get_thread_count(0), os.environ['OPENBLAS_NUM_THREADS'])"
    )
    task = partial(subprocess.check_output, [sys.executable, "-c", source], text=True)
    assert collect_results([task, task], worker_count=2) == ["7 7\n", "7 7\n"]
