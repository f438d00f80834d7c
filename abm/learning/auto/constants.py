"""The constants that decide how `auto` behaves, each with its reason.

Lengths are in the units of `geometry`: a move of length one changes scores by about their standard
deviation. σ is the standard deviation of one agent's objective.
"""

BOLDNESS = 0.75
"""What experiments cost, as a multiple of what the remaining error in the rule costs. Where both
fall as 1/√t, their sum is least when they are equal. Steps teach something too, so a little less
will do."""

DEAREST = 0.05
"""The most that private offers may cost each agent, in σ. It binds when there are many parameters
for the agents seen, and then the formula does better than an experiment."""

WIDEST = 0.5
"""How far an offer may lie from the published rule. Two people who compare their offers should
find them alike, and much further out a quadratic no longer describes the objective."""

PROBE = 0.5
"""The first arms' width, as a share of what the formula's curvature calls for. They still show the
response of the measures clearly, at a quarter of the cost."""

TRUST = 1.5
"""The first radius of the trust region. It lets one step do what refitting the rule once would.
It is half as large after a shock, and for one direction with no formula to lead the step."""

SHORT = 0.07
"""A step that needs no evidence. It is well within the offers' reach, so the next epoch can undo
it, and it is never blamed for a fall in the objective."""

CURVATURE = 0.2
"""The curvature that is expected before any is measured, in σ."""

ROUGHNESS = 0.35
"""The least share by which the curvature is taken to change over a length of one. It sets how
fast the results of distant rules lose their weight, and is raised where they fit badly."""

BENDING = 1.5
"""A rule that is not linear in its parameters is taken to be nearly so for as far as its slope
changes by less than one over this. Arms stay within that length."""

RESPONSE = 0.4
"""The part of the gradient that the formula does not give is expected to be this share of how much
the other measures respond, since most of a response does not bear on the objective."""

DOUBT = 0.1
"""The prior chance of an effect for which there is no sign: one that comes late, through others,
or by changing real outcomes. At least this share of a full experiment always goes on testing it."""

PATIENCE = 0.12
"""An epoch lasts this share of the time since the last long step. One more period then changes
little, and longer epochs give slow effects time to show."""

SETTLING = 6
"""The periods that a state is given to settle while little is known of it. Of a usual memory, a
tenth is left by then."""

CALMING = 1 / 3
"""The share of its distance from the real cutoff that the announced one keeps. Announcing last
period's cutoff as it was makes some markets swing for ever."""

DRIFT = 0.05
"""How much the objective's level is taken to wander in an epoch, as a share of the epoch's sampling
variance. It makes neighbouring epochs the ones that are compared."""

ALARM = 5.0
"""Standard errors beyond which a change is a shock and not chance. Chance goes so far about once
in a million periods."""

CONFIDENCE = 0.95
"""Of the intervals, and that a step keeps to each constraint."""

# The rest only bound the work, or round a choice off.

DELAYS, RATES = (1, 2, 3, 4, 6, 8, 12), (0.5, 0.7, 0.8, 0.9, 0.95, 0.98)
"""The kinds of memory that are tried: by how many periods a rule's effect may be late, and what
share of it may be left after each."""
LONGEST, KEPT = 100, 40
"""The most periods in an epoch, and the most epochs that are kept."""
FULL = 10
"""With more directions than this, only the curvature along each axis is estimated."""
FEWEST = 30
"""The agents that an arm should have, for its mean to be nearly normal."""
SAMPLE = 2048
"""How many agents of a batch are looked at for its scales."""
