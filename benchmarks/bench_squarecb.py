"""The time of a round of SquareCB, against Vowpal Wabbit's through Python."""

import itertools
from bisect import bisect_right

import numpy as np
import vowpalwabbit

from benchmarks import measure
from decopt.online import SquareCB

ROUNDS, FEATURES, ACTIONS, BATCH = 4000, 16, 10, 200

rng = np.random.default_rng(0)
CONTEXTS = rng.normal(size=(ROUNDS, FEATURES))
REWARDS = (CONTEXTS @ rng.normal(size=(FEATURES, ACTIONS)) / 4).tolist()
#: Vowpal Wabbit is given its lines ready made, and its draws too.
LINES = ["| " + " ".join(f"f{at}:{x:.6g}" for at, x in enumerate(row)) for row in CONTEXTS]
DRAWS = rng.random(ROUNDS).tolist()


def singly() -> None:
    """Act and update in each round."""
    agent = SquareCB(ACTIONS, rng=0)
    for context, rewards in zip(CONTEXTS, REWARDS, strict=True):
        choice = agent.act(context)
        agent.update(choice, rewards[choice.decision])


def in_batches() -> None:
    """Act on a batch, and then update on it."""
    agent = SquareCB(ACTIONS, rng=0)
    for start in range(0, ROUNDS, BATCH):
        choices = agent.act_many(CONTEXTS[start : start + BATCH])
        agent.update_many(choices, [REWARDS[it.round - 1][it.decision] for it in choices])


def theirs() -> None:
    """Predict, draw and learn in each round. Its Python interface has no call for a batch."""
    learner = vowpalwabbit.Workspace(f"--cb_explore {ACTIONS} --squarecb -b 14 --quiet")
    for line, rewards, draw in zip(LINES, REWARDS, DRAWS, strict=True):
        p = learner.predict(line)
        totals = list(itertools.accumulate(p))
        action = bisect_right(totals, draw * totals[-1])
        learner.learn(f"{action + 1}:{-rewards[action]:.6g}:{p[action]:.6g} {line}")
    learner.finish()


def main() -> None:
    """Print the time of a round."""
    peer = measure.seconds(theirs, budget=2.0) / ROUNDS
    title = f"A round of SquareCB with {FEATURES} features and {ACTIONS} actions"
    measure.table(title, "Rounds", "decopt", "Vowpal Wabbit", "Our speed over theirs")
    for name, work in (("One at a time", singly), (f"{BATCH} at a time", in_batches)):
        ours = measure.seconds(work, budget=2.0) / ROUNDS
        measure.row(name, measure.duration(ours), measure.duration(peer), f"{peer / ours:.2f}x")


if __name__ == "__main__":
    main()
