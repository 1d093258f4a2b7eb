"""The choice between this machine and a cluster, which every command makes here."""

from __future__ import annotations

from tvmrepro.execute.executor import Executor
from tvmrepro.progress import Notify
from tvmrepro.settings import Settings


def executor_for(settings: Settings, notify: Notify) -> Executor:
    """Wrong usage is raised now. A cluster is connected to when it is first needed."""
    if (address := settings.scheduler()) is None:
        return Executor(settings, notify)
    from tvmrepro.cluster.executor import ClusterExecutor

    return ClusterExecutor(address, settings, notify)
