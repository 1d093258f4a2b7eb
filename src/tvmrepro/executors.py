"""The choice between this machine and a cluster, which every command makes here."""

from __future__ import annotations

from tvmrepro.execute.executor import Executor
from tvmrepro.settings import Context


def executor_for(context: Context) -> Executor:
    """Wrong usage is raised now. A cluster is connected to when it is first needed."""
    if (address := context.settings.scheduler()) is None:
        return Executor(context)
    from tvmrepro.cluster.executor import ClusterExecutor

    return ClusterExecutor(address, context)
