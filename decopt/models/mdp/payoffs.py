"""The offset DEC's payoff of any policy, for a class of MDPs that need not list its policies."""

from typing import NamedTuple

import numpy as np

from decopt.arrays import Floats, Ints, Mask, frozen, sum_error
from decopt.models.mdp.policy_table import no_mixture
from decopt.models.mdp.trajectories import Laws
from decopt.names import Names
from decopt.programs.mdp.policy_payoff import PolicyPayoff
from decopt.solvers.mdp.chains import joined


class Members(NamedTuple):
    """A class's members, those that the adversary may use, and the actions that they tell apart."""

    model_names: Names
    best_means: Floats
    active: Mask
    choices: Mask


class Center(NamedTuple):
    """A reference as weights on some of the laws, which it mixes or else draws from."""

    sources: Ints
    weights: Floats
    is_mixture: bool


def policy_payoff(
    laws: Laws, among: Members, center: Center, gamma: float, divergence: str
) -> PolicyPayoff:
    """Lay out the chains whose sums along a policy give its payoff against each member."""
    (model_names, best_means, active, choices), (sources, weights, is_mixture) = among, center
    members = np.flatnonzero(active)
    mixed = is_mixture and len(sources) > 1
    if mixed and divergence != "squared":
        raise no_mixture()
    averaging, centers = sum_error(len(active)), None
    mean_error = laws.mean_error + averaging * laws.reward_scale
    if divergence == "squared":
        order = np.append(members, np.setdiff1d(sources, members))
        chains, drift = laws.values.take(order), 2 * mean_error
        centers = (order[:, None] == sources).astype(float)
        if mixed:
            centers, weights = centers @ weights[:, None], np.ones(1)
    else:
        if not gamma:  # The divergence does not count, and may be infinite.
            sources, weights = sources[:0], weights[:0]
        pairs = members.repeat(len(sources)), np.tile(sources, len(members))
        distances = [laws.distances(*pairs, divergence).where_reached()] if gamma else []
        chains = joined([laws.values.take(members), *distances])
        drift = 4 * laws.probability_error
    return PolicyPayoff(
        chains=chains,
        best=best_means[members],
        gamma=float(gamma),
        weights=weights,
        centers=centers,
        active=frozen(active.copy()),
        model_names=model_names,
        choices=choices,
        mean_error=mean_error,
        rounding=2 * laws.rounding + averaging,
        drift=drift,
    )
