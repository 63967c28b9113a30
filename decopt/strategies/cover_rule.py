"""The constants of the policy cover's two rules, and the bound that the paper's has."""

from decopt.errors import InputError
from decopt.inputs import MAX_MAGNITUDE, as_choice, as_number
from decopt.models.mdp.tabular import TabularMDP, check_mdp

RULES = ("paper", "tutorial")

_MAX_PRICE = 1e300
#: Room for rounding in a sum of rewards, such as ten tenths.
_SPAN_ROUNDING = 1e-12


def fits(width: float, span: float) -> bool:
    """Tell whether totals that lie ``width`` apart meet a bound's assumption of ``span``."""
    return width <= span * (1 + _SPAN_ROUNDING)


def constants(mdp: TabularMDP, gamma: float, rule: str, span: float) -> tuple[float, float]:
    """Check the arguments that fix the rule, and return its offset and eta."""
    horizon, states, actions = check_mdp(mdp, "mdp").shape
    gamma = as_number(gamma, "gamma", high=MAX_MAGNITUDE, strict=True)
    span = as_number(span, "span", low=1 / MAX_MAGNITUDE, high=MAX_MAGNITUDE)
    offset, eta = 1.0, gamma
    if as_choice(rule, "rule", RULES) == "paper":
        offset, eta = 2.0 * horizon * states * actions, gamma / (21 * horizon**2) / span / span
    if eta * max(horizon * float(mdp.gaps.max()), 1.0) > _MAX_PRICE:
        raise InputError(
            f"gamma is {gamma:g}, at which eta times a gap passes {_MAX_PRICE:g}. Use a smaller "
            "gamma, or rescale the rewards."
        )
    return offset, eta


def gamma_at(shape: tuple[int, int, int], price: float, span: float) -> float:
    """Return the gamma at which the paper's rule has ``eta / offset`` equal to ``price``."""
    horizon, states, actions = shape
    return price * 2 * horizon * states * actions * 21 * (horizon * span) ** 2


def guarantee(
    mdp: TabularMDP, gamma: float, rule: str, span: float
) -> tuple[float | None, tuple[str, ...]]:
    """Return the bound on the DEC, or ``None`` and the reason that it cannot be quoted."""
    if rule != "paper":
        note = 'The tutorial\'s rule has no bound with a constant. Use rule="paper" for one.'
        return None, (note,)
    (horizon, states, actions), amounts = mdp.shape, mdp.payouts.amounts
    if not fits(horizon * float(amounts.max() - amounts.min()), span):  # Only then look closer.
        low, high = mdp.total_range
        if not fits(high - low, span):
            return None, (
                f"The bound needs totals within {span:g} of each other, but an episode can pay "
                f"from {low:g} to {high:g}. Give span={high - low:.15g} to rescale the rule and "
                "its bound.",
            )
    return 95 * horizon**3 * states * actions * span * span / gamma, ()
