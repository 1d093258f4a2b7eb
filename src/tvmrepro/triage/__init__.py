"""A whole inbox: a status, the evidence and a reply for each report."""
