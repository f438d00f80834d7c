"""Ten models that were written without sight of `auto`, to report it on. Never tune it on them.

The first five have no memory or interaction, and the last five do.
"""

import numpy as np
from scipy.special import expit, softmax

import abm

BRACKET = 60_000  # dollars a year, above which the top rate of income tax applies


class Earner(abm.Agent):
    potential: float  # earnings if there were no tax
    elasticity: float

    @classmethod
    def draw(cls, random):
        potential = 55_000 * random.potential.lognormal(0, 0.6)
        return cls(potential, random.elasticity.uniform(0.2, 0.6))

    def truth(self):
        return self.potential

    def toil(self, earnings):
        power = 1 + 1 / self.elasticity
        return self.potential * (earnings / self.potential) ** power / power

    def report(self, belief):
        basic, top = (self.potential * (1 - t).clip(0) ** self.elasticity for t in belief.params)
        options = np.minimum(basic, BRACKET), np.maximum(top, BRACKET)
        below, above = (z - belief.score(z) - self.toil(z) for z in options)
        return np.where(below >= above, *options)

    def outcome(self, tax, report):
        welfare_weight = 1 / (0.7 + (self.potential / 55_000) ** 2)
        return welfare_weight * (report - tax - self.toil(report))


def income_tax():
    """Two marginal rates trade revenue against welfare in dollars, and earners bunch at a kink."""

    def tax(earnings, rates):
        above = np.maximum(earnings[0] - BRACKET, 0)
        return rates[0] * (earnings[0] - above) + rates[1] * above

    return abm.Scenario(
        abm.Group(Earner),
        abm.Policy(tax, [0.15, 0.25], names=["basic", "top"], low=0, high=0.85),
        lambda tax, welfare: tax + welfare,
        agents=8_000,
        periods=150,
    )


class Patient(abm.Agent):
    record: abm.Vector
    coding_cost: float
    spending: float

    @classmethod
    def draw(cls, random):
        age, frailty = random.age.uniform(65, 90), random.frailty.gamma(2, 0.5)
        diagnoses = 3 * frailty * random.diagnoses.lognormal(0, 0.25)
        drugs = 4 * frailty * random.drugs.lognormal(0, 0.5)
        nights = 2 * frailty * random.nights.exponential(1)
        spending = (2_000 + 150 * (age - 65) + 7_000 * frailty) * random.luck.gamma(10, 0.1)
        coding_cost = 400 * random.insurer.lognormal(0, 0.7)
        return cls([age, diagnoses, drugs, nights], coding_cost, spending)

    def truth(self):
        return self.record

    def effort(self):
        return abm.Quadratic([np.inf, self.coding_cost, 3 * self.coding_cost, np.inf])

    def moves(self):
        return abm.Moves(low=0, high=self.record + 5)

    def outcome(self, payment):
        return self.spending


def risk_adjustment():
    """Insurers add up to five diagnoses and drugs to a record, and the loss is absolute dollars."""
    features = ["age", "diagnoses", "drugs", "nights"]
    return abm.Scenario(
        abm.Group(Patient),
        abm.Linear([150.0, 1_600.0, 250.0, 130.0], -7_200.0, features=features),
        lambda payment, spending: -abs(payment - spending),
        agents=6_000,
        periods=200,
    )


class Homebuyer(abm.Agent):
    credit_score: float
    cost: float
    defaults: float

    @classmethod
    def draw(cls, random):
        credit_score = 300 + 550 * random.credit_score.beta(9, 4)
        defaults = random.defaults.bernoulli(expit((520 - credit_score) / 40))
        return cls(credit_score, 40 * random.cost.lognormal(0, 0.5), defaults)

    def truth(self):
        return self.credit_score

    def benefit(self, approved):
        return 3_000 * approved

    def effort(self):
        return abm.Absolute(self.cost) + abm.FixedCost(500)

    def outcome(self, approved):
        return self.defaults


def mortgages():
    """Buyers pay a fee to jump to an exact minimum credit score, and defaults are rare and dear."""
    return abm.Scenario(
        abm.Group(Homebuyer),
        abm.PassMark(620.0, features=["credit_score"]),
        lambda approved, defaults: approved * (4_000 - 60_000 * defaults),
        allocation=abm.Threshold(0.0),
        selective=True,
        agents=4_000,
        periods=100,
    )


class Payer(abm.Agent):
    signs: abm.Vector
    cost: abm.Vector
    fraud: float
    amount: float

    @classmethod
    def draw(cls, random):
        fraud = random.fraud.bernoulli(0.02)
        speed = random.speed.normal(3 + 4 * fraud, 1.5)  # payments a day
        distance = random.distance.gamma(2 + 3 * fraud, 40)  # kilometres from home
        cost = random.cost.lognormal(0, 0.5) * np.where(fraud, 1, 100)
        amount = 80 * random.amount.lognormal(0.5 * fraud, 0.6)
        return cls([speed, distance], [0.04 * cost, 4e-4 * cost], fraud, amount)

    def truth(self):
        return self.signs

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, cleared):
        return {"fraud": self.fraud, "amount": self.amount}


def card_fraud():
    """A noisy screen that thieves adapt to may decline at most 3% of honest payments."""
    declined = abm.Mean(lambda treatment: 1 - treatment, among=lambda agents: agents.fraud == 0)
    return abm.Scenario(
        abm.Group(Payer),
        abm.Linear(
            [-1.5, -0.02],
            12.0,
            features=["speed", "distance"],
            noise=1.0,
            low=[0, -3, -0.1],
            high=[20, 0, 0],
        ),
        lambda cleared, payment: cleared * payment["amount"] * (0.03 - payment["fraud"]),
        allocation=abm.Threshold(0.0),
        statistics={"declined": declined},
        constraints={"declined": abm.Bound(high=0.03)},
        agents=10_000,
        periods=200,
    )


class Candidate(abm.Agent):
    chart: abm.Vector
    cost: float
    years_gained: float

    @classmethod
    def draw(cls, random):
        illness, age = random.illness.normal(), random.age.uniform(25, 70)
        urgency = random.urgency.normal(20 + 6 * illness, 2)  # points that the doctor awards
        lab = random.lab.normal(2 + 0.6 * illness, 0.5)  # creatinine, in mg/dL
        years_gained = random.luck.normal(8 + 2.5 * illness - 0.1 * (age - 50), 2)
        return cls([urgency, lab, age], 1 / random.centre.uniform(1, 200), years_gained)

    def truth(self):
        return self.chart

    def effort(self):
        return abm.Quadratic([self.cost, 4.0, np.inf])

    def outcome(self, transplanted):
        return transplanted * self.years_gained


def transplants():
    """A fifth of a waiting list get organs, by points in which urgency is fixed and inflated."""
    policy = abm.Linear(
        [1.0, 1.0, 0.0],
        features=["urgency", "lab", "age"],
        low=[1, 0, -2],
        high=[1, 30, 2],
        noise=8.0,
    )
    return abm.Scenario(
        abm.Group(Candidate),
        policy,
        lambda transplanted, years_gained: years_gained,
        allocation=abm.Capacity(0.2),
        agents=3_000,
        periods=120,
    )


class Regular(abm.Agent):
    cups: float  # last week's
    taste: float
    mood: float

    @classmethod
    def draw(cls, random):
        return cls(0.0, random.taste.normal(6, 1.2), random.mood.normal())

    def report(self, belief):
        return self.cups

    def outcome(self, price, rule):
        # A cup today also changes next week's price, which customers half take into account.
        felt_price = price + 0.5 * rule.weights[0] * self.cups
        return (self.taste + self.mood + 0.5 * self.cups - 1.3 * felt_price).clip(0, 14)

    def carry(self, random, price, outcome):
        return self.replace(cups=outcome, mood=random.mood.normal())


def coffee():
    """A price depends on last week's cups, and a habit forms and fades within a few weeks."""
    return abm.Scenario(
        abm.Group(Regular),
        abm.Linear([-0.05], 4.2, features=["cups"], low=[1, -0.15], high=[6, 0.3]),
        lambda price, cups: (price - 0.9) * cups,
        turnover=0.15,
        agents=1_500,
        periods=156,
    )


class Motorist(abm.Agent):
    braking: float  # hard stops in 1,000 km
    nature: float
    care: float
    hiding: float
    luck: float

    @classmethod
    def draw(cls, random):
        nature = random.nature.gamma(6, 2)
        care, hiding = random.care.uniform(0, 0.04), random.hiding.exponential(0.04)
        return cls(nature, nature, care, hiding, random.luck.gamma(0.5, 2))

    def truth(self):
        return self.braking

    def report(self, belief):
        return self.braking * np.exp(-(self.care + self.hiding) * belief.weights[0])

    def outcome(self, surcharge, rule):
        claims = 8 * self.braking * self.luck
        return {"claims": claims, "annoyance": 0.01 * surcharge**2}

    def carry(self, random, surcharge, rule):
        practised = self.nature * np.exp(-5 * self.care * rule.weights[0])
        braking = 0.93 * self.braking + 0.07 * practised
        return self.replace(braking=braking, luck=random.luck.gamma(0.5, 2))


def telematics():
    """A charge for hard braking changes habits over a year or more, and claims settle late."""
    return abm.Scenario(
        abm.Group(Motorist),
        abm.Linear([1.0], features=["braking"], low=0, high=10),
        lambda surcharge, costs: -costs["claims"] - costs["annoyance"],
        turnover=0.03,
        delay={"claims": 4},
        agents=5_000,
        periods=240,
    )


def minutes(traffic):
    """The Bureau of Public Roads' curve, for a road whose capacity is half of all commuters."""
    return 20 * (1 + 0.15 * (traffic / 0.5) ** 4)


class Commuter(abm.Agent):
    wage: float  # dollars a minute
    earliness: float  # the cost of leaving before the peak, in dollars
    train: float  # the whole cost of going by train

    @classmethod
    def draw(cls, random):
        wage = 0.3 * random.wage.lognormal(0, 0.4)
        earliness, train = random.earliness.gamma(3, 2), wage * random.train.uniform(30, 70)
        return cls(wage, earliness, train)

    def costs(self, statistics):
        peak, early = (self.wage * minutes(statistics[time]) for time in ("peak", "early"))
        return peak, early + self.earliness

    def chances(self, belief):
        peak, early = self.costs(belief.statistics)
        options = [peak + belief.params[0], early + belief.params[1], self.train]
        return softmax(-np.array(options) / 3.5, axis=0)

    def truth(self):
        return np.ones_like(self.wage)  # the share of drives that are at the peak

    def report(self, belief):
        peak, early, _ = self.chances(belief)
        return peak / (peak + early)

    def opts_out(self, report, belief):
        return self.chances(belief)[2]

    def outcome(self, toll, report, statistics):
        peak, early = self.costs(statistics)
        return self.train - report * peak - (1 - report) * early


def tolls():
    """Two tolls spread a jam, commuters learn of it slowly, and the train holds only a fifth."""
    return abm.Scenario(
        abm.Group(Commuter, belief=abm.Adaptive(0.4)),
        abm.Policy(
            lambda at_peak, toll: at_peak[0] * toll[0] + (1 - at_peak[0]) * toll[1],
            [1.0, 1.0],
            names=["peak_toll", "early_toll"],
            low=0,
            high=15,
        ),
        lambda toll, saving: saving + 0.2 * toll,  # a public dollar is worth 1.2 private ones
        statistics={
            "peak": abm.Mean(lambda report, opted_out: report * (1 - opted_out), start=0.6),
            "early": abm.Mean(lambda report, opted_out: (1 - report) * (1 - opted_out), start=0.25),
            "train": abm.Mean("opted_out"),
        },
        constraints={"train": abm.Bound(high=0.2)},
        agents=5_000,
        periods=250,
    )


class Listing(abm.Agent):
    signals: abm.Vector
    cost: abm.Vector
    satisfied: float

    @classmethod
    def draw(cls, random, budget):
        quality = random.quality.normal()
        stars = random.stars.normal(4 + 0.3 * quality, 0.15)
        photos = random.photos.gamma(8, np.exp(0.3 * quality))
        returns = 8 * random.returns.lognormal(-0.3 * quality, 0.35)  # per cent of orders
        scale = random.cost.lognormal(0, 0.5) / budget
        satisfied = random.satisfied.bernoulli(expit(0.8 + 1.5 * quality))
        return cls([stars, photos, returns], [2 * scale, 0.01 * scale, 0.5 * scale], satisfied)

    def truth(self):
        return self.signals

    def effort(self):
        return abm.Quadratic(self.cost)

    def outcome(self, log_odds):
        return self.satisfied


def listings():
    """Agencies game a shop's quality score at once, others late, and some only now and then."""
    return abm.Scenario(
        abm.Mixture(
            agencies=(0.15, abm.Group(Listing, budget=1.5)),
            shops=(0.5, abm.Group(Listing, budget=1.0, belief=abm.Blind(base=abm.Lagged(6)))),
            amateurs=(
                0.35,
                abm.Group(Listing, budget=0.5, belief=abm.Inattentive(0.4, base=abm.Adaptive(0.2))),
            ),
        ),
        abm.Linear([3.0, 0.06, -0.06], -11.2, features=["stars", "photos", "returns"]),
        lambda log_odds, satisfied: -((expit(log_odds) - satisfied) ** 2),
        agents=7_000,
        periods=300,
    )


class Homeowner(abm.Agent):
    bill: float  # thousands of kWh a year
    hassle: float
    padding: float
    luck: float

    @classmethod
    def draw(cls, random):
        bill, hassle = 15 * random.bill.lognormal(0, 0.35), random.hassle.normal(9_000, 1_500)
        return cls(bill, hassle, random.padding.exponential(0.01), random.luck.lognormal(0, 0.3))

    def truth(self):
        return self.bill

    def report(self, belief):
        return self.bill + self.padding * belief.weights[0]

    def opts_out(self, report, belief):
        gain = belief.treatment(report) + 150 * self.bill + 3_000 * belief.statistics["uptake"]
        return expit((self.hassle - gain) / 1_000)

    def outcome(self, rebate):
        return 2.5 * self.bill * self.luck  # tonnes of carbon dioxide saved


def heat_pumps():
    """A rebate grows with stated heating needs, uptake is catching, and savings are seen late."""
    return abm.Scenario(
        abm.Group(Homeowner),
        abm.Linear([0.0], 2_000.0, features=["heating"], low=[-3_000, 0], high=[8_000, 500]),
        lambda rebate, tonnes: 190 * tonnes - rebate,
        allocation=abm.Direct(low=0),
        statistics={"uptake": 1 - abm.Mean("opted_out")},
        delay=6,
        agents=2_500,
        periods=180,
    )


MODELS = (
    income_tax,
    risk_adjustment,
    mortgages,
    card_fraud,
    transplants,
    coffee,
    telematics,
    tolls,
    listings,
    heat_pumps,
)
