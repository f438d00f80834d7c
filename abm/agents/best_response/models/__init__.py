"""Best responses to a fitted model, which is slow to call and may have no slope.

`solve` lists each agent's worthwhile reports, its *menu*, and picks the best. `stakes` says what a
report gains and costs. A menu comes from one of three methods:

- `trees`, exactly: `ensemble` reads the trees, `splits` puts their thresholds in the features' own
  units, and `branching` finds the cheapest way to each prediction.
- `planes`, exactly, for a linear model.
- `sampling`, for any other: a search on large batches within a `space` of affordable moves, which
  `slopes` finishes. `missed` estimates what it overlooks.

The exact methods see through a pipeline's transformers with `inputs`.
"""
