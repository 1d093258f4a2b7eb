"""What a model's script calls. Stored scripts name `check`, and their text keys what was filed."""

from __future__ import annotations

import sys
from typing import Any

from tvmrepro.guest.models.progress import Progress
from tvmrepro.guest.models.reply import Reply, Reporter
from tvmrepro.guest.models.request import options_in, tasks_in
from tvmrepro.guest.models.tasks import Checker


def check(**options: Any) -> None:
    replies: list[Reply] = []
    progress = Progress()
    for task in tasks_in(sys.argv[1:]):
        reporter = Reporter(lambda reply: progress.enter(reply.stage, model_replies=replies))
        replies.append(reporter.reply)
        Checker(options_in(options, sys.argv[1:]), reporter).perform(task)
