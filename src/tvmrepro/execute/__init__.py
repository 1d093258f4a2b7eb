"""Running a case beside TVM: fresh or forked, alone or among many, and under a debugger."""
