"""GitHub: its addresses, the user's token, and a client for its REST API."""
