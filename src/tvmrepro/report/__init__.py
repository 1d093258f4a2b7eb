"""From stored evidence to an issue: the draft, its redaction, and the way to GitHub."""
