"""Files, pages, and users' own code."""
