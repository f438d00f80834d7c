"""The solvers that find the report with the highest utility. `solve` chooses among them."""
