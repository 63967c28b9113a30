"""All that a learner knows, which is what it saves, and the step that takes in samples."""

import math
from typing import Any

import numpy as np

from decopt.core.arrays import Floats, Ints, Mask, frozen
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_floats, as_number, refuse_where
from decopt.pac.columns import respelled
from decopt.pac.inputs import as_chances, as_samples, counts_of, listed
from decopt.pac.learning.judges import Judge, Judgement, ListedJudge, SearchedJudge
from decopt.pac.learning.samples import (
    PlannedRound,
    SampleBatch,
    Samples,
    drift,
    fewest_to_test,
    is_among,
    is_one_design,
    is_whole_round,
    logged_design,
    misfit,
    overturned,
    surprising,
)
from decopt.pac.learning.tally import RewardScale, SampleTally, counted
from decopt.pac.problem import check_problem

#: Logged samples wait until there are this many, from which to read the logger's design.
_LEAST_LOGGED = 100
#: A round is this share of the samples that are forecast, and from a tenth of those so far to all.
_PACE, _LEAST_GROWTH = 0.5, 0.1
#: Waiting samples are tested again once they have grown by this factor.
_RETEST = 1.25
#: A batch is tested at once if the tests read at most this many numbers for each of its samples.
_AFFORDABLE = 30


class LearnerState:
    """A learner's settings, its data and its conclusions. It starts with no round planned."""

    def __init__(
        self,
        problem: Any,
        epsilon: Any,
        delta: Any,
        reward_range: Any,
        sampling: Any,
        sigma: Any,
        unspent: float = 1.0,
    ) -> None:
        """``unspent`` is the share of delta that an earlier method's claims have left."""
        self.problem = check_problem(problem).with_rewards(np.zeros(problem.shape))
        self.epsilon = as_number(epsilon, "epsilon")
        self.delta, self.unspent = as_number(delta, "delta", high=1, strict=True), unspent
        self.scale = as_scale(reward_range, sigma)
        self.sampling = as_choice(sampling, "sampling", ("optimal", "uniform"))
        self.regret_bound = self.scale.span
        self.done, self.policy = False, np.zeros(problem.shape[0], dtype=np.int64)
        self.kept: Mask = np.ones(len(self.problem.policy_names), dtype=bool)
        self.rounds: list[PlannedRound] = []
        self.logged, self.size = Samples(), 0
        self.tally = SampleTally.empty(self.problem, self.scale)
        self.judge: Judge = (
            SearchedJudge(self.epsilon, unspent * self.delta)
            if self.problem.policies is None
            else ListedJudge(self.problem.policies, self.epsilon, unspent * self.delta)
        )

    @property
    def remaining(self) -> int:
        """How many samples the last round still needs."""
        return self.rounds[-1].start + self.rounds[-1].size - self.size if self.rounds else 0

    def checked(self, contexts: Any, actions: Any, rewards: Any) -> tuple[Ints, Floats]:
        """Return each sample's cell, ``context * actions + action``, and its reward."""
        problem, (low, high, sigma) = self.problem, self.scale
        arrived = problem.contexts_of(contexts)
        if problem.context_table:
            actions = respelled(actions, problem.action_names)
        played = as_samples(actions, "actions", "action", problem.action_names)
        values = as_floats(listed(rewards), "rewards", ("samples",))
        if not len(arrived) == len(played) == len(values):
            raise InputError(
                f"contexts, actions and rewards have {len(arrived)}, {len(played)} and "
                f"{len(values)} entries; give one of each for every sample."
            )
        if sigma is None:
            remedy = f"reward_range is ({low:g}, {high:g}). Start with a wider one, or with sigma."
            refuse_where((values < low) | (values > high), values, "rewards", remedy)
        remedy = "that context has probability 0. Leave it out, or start with other probabilities."
        refuse_where(problem.context_probabilities[arrived] == 0, arrived, "contexts", remedy)
        remedy = "that action is not playable there. Leave it out."
        refuse_where(~problem.playable[arrived, played], played, "actions", remedy)
        return arrived * problem.shape[1] + played, values

    def take(
        self, source: PlannedRound | None, cells: Ints, rewards: Floats, chances: Floats
    ) -> None:
        """Take samples from a round, or from a log with its ``chances``, and look if it is time."""
        samples = self.logged if source is None else source.samples
        self._check_new(source, cells, rewards, chances)
        size, stages = self.size + len(cells), np.zeros(0, dtype=np.int64)
        full = not self.done and len(cells) >= self.remaining
        waiting, tally = samples.waiting + len(cells), self.tally
        if full or waiting >= self.judge.patience * tally.size:
            if source is not None:
                if (full or self._is_due(source, len(cells))) and self._fits(source, cells, full):
                    pending = samples.pending(cells, rewards, chances)
                    batch = SampleBatch(pending[0].astype(np.int64), pending[1], np.ones(waiting))
                    tally, stages = counted(tally, source.p, batch, True)
            elif waiting >= _LEAST_LOGGED:
                pending = samples.pending(cells, rewards, chances)
                p = logged_design(self.problem, logged := pending[0].astype(np.int64), pending[2])
                batch = SampleBatch(logged, pending[1], p.take(logged) / pending[2])
                tally, stages = counted(tally, p, batch, is_one_design(self.problem, batch, p))
        # Part of a round may be one context's samples, which says nothing of the frequencies.
        whole = full or source is None or len(samples) + len(cells) >= source.size
        if len(stages) and whole and (reason := tally.refutation):
            raise InputError(
                f"The contexts do not fit the problem: {reason}. With sigma or features the bound "
                "rests on those probabilities. Start again with the frequencies seen, and tell "
                "the new learner this one's log() and these samples, with their propensities."
            )
        if full or len(stages):
            self.look(tally, size, full)
        samples.record(cells, rewards, chances, stages)
        self.size = size

    def look(self, tally: SampleTally, size: int, plan: bool) -> None:
        """Bound the leader's regret and, if asked and not done, plan a round."""
        verdict = self.judge.judge(tally, self.kept)
        if not tally.follows_arrivals and overturned(
            tally.fitted, tally.arrivals, verdict.leader, verdict.regret, self.delta
        ):
            verdict = verdict._replace(regret=self.scale.span, kept=self.kept)
        bound = min(verdict.regret, self.regret_bound)
        done = self.done or (bound <= self.epsilon and (size > 0 or verdict.regret == 0))
        following = [self._planned(tally, verdict, size)] if plan and not done else []
        # Only now, so that an oracle that fails or a Ctrl-C leaves the learner as it was.
        self.tally, self.kept, self.done = tally, verdict.kept, done
        self.rounds += following
        if verdict.regret <= self.regret_bound or self.regret_bound == self.scale.span:
            self.policy, self.regret_bound = frozen(np.array(verdict.leader)), bound

    def withdraw(self) -> None:
        """Drop every claim so far, and judge the samples afresh."""
        self.done, self.regret_bound = False, self.scale.span
        self.kept = np.ones(len(self.kept), dtype=bool)
        self.look(self.tally, self.size, plan=self.remaining <= 0)

    def _check_new(
        self, source: PlannedRound | None, cells: Ints, rewards: Floats, chances: Floats
    ) -> None:
        """Refuse samples that were plainly told before."""
        told = [self.logged, *(each.samples for each in self.rounds)]
        drawn = chances if source is None else source.p.take(cells)
        again = source is not None and is_whole_round(source, cells, rewards)
        if again or is_among(told, cells, rewards, drawn):
            raise InputError(
                f"These {len(cells):,} samples repeat a run of samples that was already told, and "
                "counting any twice would make the bound false. Tell only the new ones."
            )

    def _planned(self, tally: SampleTally, verdict: Judgement, size: int) -> PlannedRound:
        p, forecast = self.judge.plan(tally, verdict, self.sampling == "uniform" or not tally.size)
        least = max(50, 4 * int(self.problem.playable.sum(axis=1).max()))
        wanted = min(max(_PACE * forecast, _LEAST_GROWTH * tally.size), tally.size)
        return PlannedRound(frozen(p), max(least, math.ceil(wanted)), size)

    def _is_due(self, source: PlannedRound, count: int) -> bool:
        """Say whether to test the samples that wait, now that ``count`` more have come."""
        told, waited = len(source.samples), source.samples.waiting
        return (
            waited < max(self.judge.patience * self.tally.size, 1)
            or told + count >= source.size
            or _AFFORDABLE * count >= told + source.p.size
            or int(math.log(waited + count, _RETEST)) > int(math.log(waited, _RETEST))
        )

    def _fits(self, source: PlannedRound, cells: Ints, full: bool) -> bool:
        """Say whether a round's samples can be counted yet, and refuse them if they never can."""
        shape = self.problem.shape
        counts = counts_of(np.array(source.samples.cells), shape) + counts_of(cells, shape)
        if (reason := misfit(self.problem, counts, source.p)) is None:
            drifted = drift(self.problem, counts.sum(axis=1))
            # Part of a round may be one group of a sorted table, which would bias the bets. So it
            # waits until the tests could tell. With sigma, the bets are fair in any order.
            whole = full or counts.sum() >= source.size or self.scale.sigma is not None
            return whole or (not drifted and counts.sum() >= fewest_to_test(self.problem, source.p))
        # A round may be told one action or one context at a time, until one has too many.
        chances = self.problem.context_probabilities[:, None] * source.p
        size = max(source.size, float(counts.sum()))
        over = surprising(counts, size, chances) & (counts > size * chances)
        if full or over.any():
            raise InputError(
                f"The data does not fit the plan: {reason}. Draw actions with plan.assign, and "
                "tell every sample. If they were drawn another way, give propensities=."
            )
        return False


def as_propensities(propensities: Any, size: int) -> Floats:
    """Check the chances of logged actions. One number stands for all."""
    chances = as_chances(listed(propensities), "propensities")
    if len(chances) not in (1, size):
        raise InputError(f"propensities has {len(chances):,} entries; give one for each sample.")
    return np.resize(chances, size)


def as_scale(reward_range: Any, sigma: Any) -> RewardScale:
    """Check what is assumed of the rewards."""
    ends = as_floats(reward_range, "reward_range", ("2",)).tolist()
    if len(ends) != 2 or not 1e-50 <= ends[1] - ends[0] <= 1e50:
        raise InputError(
            f"reward_range is {ends}; give the least and the most that a reward can be, in that "
            "order, from 1e-50 to 1e50 apart."
        )
    if sigma is None:
        return RewardScale(ends[0], ends[1], None)
    if ends != [0.0, 1.0]:
        raise InputError("sigma and reward_range are both given. Give the one that you know.")
    return RewardScale(0.0, 1.0, as_number(sigma, "sigma", low=1e-50, high=1e50))
