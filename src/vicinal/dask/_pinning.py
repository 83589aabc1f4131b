"""Keep each shard on its worker.

Left alone, Dask evens out a backlog by moving tasks, and their inputs with them. It cannot know
that a shard which moves must be indexed again, and then fills two workers' memory. A restriction
written into the graph would outlive a lost worker, so the scheduler renews it as shards are made.
"""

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

    def _pin(self, task: TaskState) -> None:
        if len(task.dependencies) > _MOST_INPUTS:
            return
        for source in task.dependencies:
            if source.prefix.name == PINNED:
                holders = [worker.address for worker in source.who_has or ()]
                self._scheduler.set_restrictions({task.key: holders})
