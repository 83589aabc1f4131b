"""Keep each shard on its worker.

Left alone, Dask evens out a backlog by moving tasks, and their inputs with them. It cannot know
that a shard which moves must be indexed again, and then fills two workers' memory. A restriction
written into the graph would outlive a lost worker, so the scheduler renews it as shards are made.
It lifts the restriction from a search that cannot start, because the worker is paused or leaving.
"""

from time import time
from typing import Any

from distributed import Scheduler, SchedulerPlugin, get_client
from distributed.scheduler import TaskState

PINNED = "vicinal-shard"  # the prefix of the tasks whose results must not move
# A search takes a shard, its targets and some queries. Wider tasks are not worth looking through.
_MOST_INPUTS = 3


def pin_shards() -> None:
    """Ask the current cluster, if there is one, to run each search where its shard lies."""
    try:
        client = get_client()
    except ValueError:
        return
    client.register_plugin(_Pinning())


class _Pinning(SchedulerPlugin):
    name = "vicinal-pinning"
    idempotent = True

    async def start(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler

    def transition(self, key: Any, start: str, finish: str, *args: Any, **kwargs: Any) -> None:
        # A task is placed just after it starts to wait, or just after its last input arrives.
        task = self._scheduler.tasks[key]
        if finish == "waiting":
            self._pin(task)
        elif finish == "memory":
            for dependent in task.waiters or ():
                self._pin(dependent)
        elif finish == "no-worker" and self._shard_of(task) is not None:
            # A plugin may not start a transition inside another.
            self._scheduler.loop.add_callback(self._run_anywhere, task)

    def _run_anywhere(self, task: TaskState) -> None:
        if task.state == "no-worker" and task.worker_restrictions:
            self._scheduler.set_restrictions({task.key: None})
            self._scheduler.transitions({task.key: "processing"}, f"{self.name}-{time()}")

    def _pin(self, task: TaskState) -> None:
        shard = self._shard_of(task)
        if shard is not None:
            holders = [worker.address for worker in shard.who_has or ()]
            self._scheduler.set_restrictions({task.key: holders})

    def _shard_of(self, task: TaskState) -> TaskState | None:
        sources = task.dependencies if len(task.dependencies) <= _MOST_INPUTS else ()
        return next((source for source in sources if source.prefix.name == PINNED), None)
