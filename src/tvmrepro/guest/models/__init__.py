"""Running a model on TVM beside its references, and cutting it up. `entry.check` starts it."""
