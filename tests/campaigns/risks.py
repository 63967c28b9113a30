"""Every end of every method, under any loss, rules and prior, against brute force."""

import tempfile
from copy import deepcopy
from itertools import islice, product
from pathlib import Path

import numpy as np

from decopt import FiniteClass, load, no_skipping, online, save, verify
from decopt.core.deadline import Deadline
from decopt.risk.blind import blind_end
from decopt.risk.design import rule_options
from decopt.risk.methods import METHODS
from decopt.risk.minimax import ask, search
from decopt.risk.simulation.batched import STYLES, BatchedPosterior, Planner
from decopt.risk.simulation.runs import Simulator
from tests.campaigns.minimax import NOISES, tiny_class
from tests.campaigns.tallies import stop_at_two
from tests.oracles.histories import least_risk

#: The methods whose agents draw nothing, so that their runs can be listed.
LISTED = ("elimination", "index", "split")


def experiment(seed, most_rounds):
    """Return a class of coins, its (models, choices) losses, the rounds, a prior and the terms."""
    rng = np.random.default_rng(seed)
    shape = rng.integers(2, 5), rng.integers(2, 4)
    means = rng.choice([0, 0.02, 0.5, 0.98, 1], shape) if rng.random() < 0.6 else rng.random(shape)
    rewards = rng.random(shape).round(1) if rng.random() < 0.4 else None
    models = FiniteClass(means, noise="bernoulli", rewards=rewards)
    gaps, own = models.gaps, rng.random((shape[0], rng.integers(2, 5)))
    terms, losses = [
        ({"loss": "regret"}, gaps),
        ({"loss": "simple"}, gaps),
        ({"loss": "regret"}, gaps),
        ({"loss": "error", "epsilon": 0.1}, 1.0 * (gaps.round(9) > 0.1)),
        ({"loss": own}, own),
    ][seed % 5]
    terms |= {
        "cohort": int(rng.choice([1, 1, 2, 3])),
        "allowed": [None, no_skipping, stop_at_two][seed % 3],
    }
    prior = rng.dirichlet(np.ones(shape[0])) if rng.random() < 0.3 else None
    if prior is not None and rng.random() < 0.3:
        prior[0], prior[1] = 0.0, prior[0] + prior[1]
    return models, losses, int(rng.integers(1, most_rounds + 1)), prior, terms


def listed_risks(agent, chances, losses, rounds, final):
    """Sum an agent's loss on each member over all outcomes, and hold it to the rules."""
    if agent.played == rounds or agent.stopped:
        names = agent.choices or agent.decision_names
        return losses[:, names.index(agent.recommend())] if final else np.zeros(len(losses))
    marks = agent.allowed and agent.allowed(agent.pulls, agent.totals)
    cohort = [agent.act() for _ in range(min(agent.cohort, rounds - agent.played))]
    (decision,) = {int(choice.decision) for choice in cohort}
    assert marks is None or marks[decision]
    risks = np.zeros(len(losses)) if final else losses[:, decision] * len(cohort)
    for outcomes in product((0, 1), repeat=len(cohort)):
        if (likelihoods := chances[:, decision, outcomes].prod(axis=1)).any():
            reached = chances * (likelihoods > 0)[:, None, None]
            after = deepcopy(agent)
            for choice, outcome in zip(cohort, outcomes, strict=True):
                after.update(choice, outcome)
            risks = risks + likelihoods * listed_risks(after, reached, losses, rounds, final)
    return risks


def check_every_method(seed: int, names=tuple(METHODS)) -> None:
    """Each end lies on its side of the exact risk, and each result is verified from its file."""
    models, losses, rounds, prior, terms = experiment(seed, 4)
    chances, final = models.distributions.outcome_probabilities(), seed % 5 not in (0, 2)
    rules = {"cohort": terms["cohort"], "allowed": terms["allowed"]}
    exact = least_risk(chances, losses, rounds, final=final, prior=prior, **rules)
    for name in names:
        question = ask(models, rounds, prior, time_limit=0.1, delta=1e-6, rng=seed, **terms)
        result = search(question, [METHODS[name]], False)
        assert result.lower - 1e-7 <= exact <= result.upper + 1e-7, (name, result, exact)
        if terms["allowed"] is not stop_at_two:
            with tempfile.TemporaryDirectory() as folder:
                save(result, Path(folder, "result.json"))
                result = load(Path(folder, "result.json"))
                result.agent().save(Path(folder, "agent.json"))
                online.load(Path(folder, "agent.json"))
        assert (report := verify(result)), (name, report)


def check_agents(seed: int) -> None:
    """The exact risk of each formula's agent is at most its bound, even where blind play wins."""
    models, losses, rounds, prior, terms = experiment(seed, 6)
    chances = models.distributions.outcome_probabilities()
    question = ask(models, rounds, prior, time_limit=1e4, **terms)
    question.offer(blind_end(question))
    for method in (METHODS[name] for name in LISTED if not METHODS[name].declines(question)):
        for end in islice(method.run(question, Deadline()), 2):
            proof = end.witness
            agent = proof.kind(models, rounds=rounds, allowed=terms["allowed"], **proof.options)
            risks = listed_risks(agent, chances, losses, rounds, question.terms.loss.is_final)
            assert question.overall(risks) <= end.value + 1e-12, (method.name, risks, end.value)


def check_other_noises(seed: int) -> None:
    """A final choice is bounded under each noise. Reading outcomes in bins raises the risk."""
    rng = np.random.default_rng(seed)
    models, chances, _ = tiny_class(rng, NOISES[seed % len(NOISES)])
    count, is_binned = len(chances), chances.shape[2] > 20
    rounds, cohort = 1 if is_binned else 2, int(rng.integers(1, 3))
    losses = rng.random((count, 3)) * (rng.random((count, 3)) < 0.7)
    prior = rng.dirichlet(np.ones(count)) if rng.random() < 0.5 else None
    exact = least_risk(chances, losses, rounds, final=True, cohort=cohort, prior=prior)
    for name in ("staged", "bayes", "split", "simulation"):
        terms = {"loss": losses, "cohort": cohort, "delta": 1e-6, "rng": seed}
        result = search(ask(models, rounds, prior, time_limit=0.1, **terms), [METHODS[name]], False)
        assert result.lower <= exact + 1e-6, (name, result.lower, exact)
        assert exact - 1e-3 * is_binned - 1e-7 <= result.upper, (name, result.upper, exact)
        assert (report := verify(result)), (name, report)


def check_simulated_agent(seed: int) -> None:
    """The weighed runs have the risk of the agent itself, played one round at a time."""
    models, losses, rounds, prior, terms = experiment(seed, 12)
    question, rng = ask(models, rounds, prior, rng=seed, **terms), np.random.default_rng(seed)
    final, weights = question.terms.loss.is_final, rng.dirichlet(np.ones(len(losses)))
    planner = Planner(
        models,
        question.losses[1],
        weights if prior is None else prior,
        style="informative" if seed % 5 == 4 else [*STYLES][rng.integers(3)],
        greed=1.0,
        growth=0.0 if terms["allowed"] is stop_at_two else 0.7,
        first=1,
        pooled=prior is not None,
    )
    draws = Simulator(question, models, question.losses[1], Deadline()).risks(planner, 20_000)[0]
    options = {"plan": planner.options(), "allowed": terms["allowed"], "rounds": rounds, "rng": rng}
    seen = np.zeros(200)
    for run in range(len(seen)):
        agent = BatchedPosterior(models, **options, **rule_options(question.terms))
        truth = 0 if prior is None else rng.choice(len(prior), p=prior)
        while agent.played < rounds and not agent.stopped:
            choice = agent.act()
            agent.update(choice, models.sample(truth, choice.decision, rng=rng))
            seen[run] += 0.0 if final else losses[truth, choice.decision]
        if final:
            seen[run] = losses[
                truth, (agent.choices or agent.decision_names).index(agent.recommend())
            ]
    error = seen.std() / len(seen) ** 0.5 + draws.std() / len(draws) ** 0.5
    rare = losses.max() * (1 if final else rounds) * 4 / len(seen)
    assert abs(seen.mean() - draws.mean()) <= 4 * error + rare, (seen.mean(), draws.mean())
