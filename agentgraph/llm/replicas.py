"""Copies of a local model on a Ray cluster. The store and the limit stay with the caller."""

import asyncio
from collections import Counter
from pathlib import Path
from typing import Any

from agentgraph.errors import RunError
from agentgraph.llm.cluster import connect, unwrapped
from agentgraph.llm.job import Job
from agentgraph.llm.local import Engine, LocalModel
from agentgraph.llm.model import Transient
from agentgraph.llm.request import Reply, Request
from agentgraph.llm.settings import ModelSettings

PLACEMENT = 600  # seconds to wait for room on the cluster, which may be scaling up


class Replica:
    def __init__(self, settings: ModelSettings) -> None:
        self.engine = Engine(settings)

    async def ready(self) -> None:
        """Returns once the cluster has placed this replica."""

    async def run(self, job: Job) -> Reply:
        return await self.engine.run(job)


class ReplicatedModel(LocalModel):
    """A call goes to the least busy replica that is up. Ray restarts one that dies."""

    def __init__(self, settings: ModelSettings, base: Path) -> None:
        super().__init__(settings, base)
        assert settings.ray is not None
        self.cluster = settings.ray
        self.max_concurrency *= self.cluster.replicas
        self._up: dict[Any, asyncio.Future[None]] = {}
        self._busy: Counter[Any] = Counter()

    def __reduce__(self) -> tuple[Any, ...]:
        return ReplicatedModel, (self.settings, Path())

    async def complete(self, request: Request) -> Reply:
        ray = connect(self.cluster.address)
        if not self._up:
            actor = ray.remote(num_cpus=self.cluster.cpus, num_gpus=self.cluster.gpus, max_restarts=-1)(
                Replica
            )
            for _ in range(self.cluster.replicas):
                self._watch(actor.remote(self.settings))
        replica = await self._least_busy()
        up = self._up[replica]
        self._busy[replica] += 1
        try:
            reply: Reply = await replica.run.remote(self.job(request))
        except ray.exceptions.RayActorError as error:
            if self._up[replica] is up:
                self._watch(replica)
            raise Transient("its replica died, perhaps for lack of memory", attempts=5) from error
        except ray.exceptions.RayTaskError as error:
            raise unwrapped(error) from None
        finally:
            self._busy[replica] -= 1
        return reply

    def _watch(self, replica: Any) -> None:
        self._up[replica] = asyncio.ensure_future(replica.ready.options(max_task_retries=-1).remote())

    async def _least_busy(self) -> Any:
        while not (ready := [replica for replica, up in self._up.items() if up.done()]):
            done, _ = await asyncio.wait(self._up.values(), timeout=PLACEMENT, return_when="FIRST_COMPLETED")
            if not done:
                raise RunError(
                    f"The Ray cluster has no room for {self.settings.name}. Lower ray.cpus or ray.gpus."
                )
        replica = min(ready, key=self._busy.__getitem__)
        self._up[replica].result()  # raises if it could not start at all
        return replica

    async def close(self) -> None:
        while self._up:
            replica, up = self._up.popitem()
            up.cancel()
            connect(self.cluster.address).kill(replica)
        self._busy.clear()
