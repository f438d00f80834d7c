"""Arrays, threads, random streams and compiled kernels. Nothing here knows of agents or rules."""
