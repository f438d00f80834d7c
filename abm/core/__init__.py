"""What the planner and the agents both know: policies, allocations, offers and batches."""
