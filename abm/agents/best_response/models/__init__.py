"""Best responses to a fitted model, which is dear to call and may have no slope.

`solve` lists each agent's worthwhile reports and picks the best. The list is exact for trees
(`trees`) and linear models (`planes`), and comes from a search on large batches for any other
(`sampling`). `missed` estimates what that search overlooks.
"""
