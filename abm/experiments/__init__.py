"""What a researcher asks for: runs, sweeps, the power of a study, and the papers' results."""
