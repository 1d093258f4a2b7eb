"""Run subjects, and tell what differs from their records, or from what another TVM does."""
