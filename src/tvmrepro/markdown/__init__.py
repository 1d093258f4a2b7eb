"""Text for publishing: Markdown that keeps foreign text inert, and redaction."""
