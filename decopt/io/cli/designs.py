"""The commands of experimental design: ``design``, ``decide`` and ``allocate``."""

import dataclasses
import math
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Argument, Option

from decopt.core.display import at_least, at_most, confidence, counted, exactly, plain
from decopt.core.errors import InputError
from decopt.core.inputs import as_choice, as_number
from decopt.core.names import listing
from decopt.io.cli.application import Json, LayoutOptions, Output, Save, command, name_option
from decopt.io.tables.candidates import MODELS, read_candidates, terms
from decopt.io.tables.designs import read_bandit, read_samples
from decopt.io.tables.numbers import number
from decopt.pac import ContextualBandit, PACLearner, complexity, estimate_samples, optimal_design
from decopt.pac.designs.search import best_policy
from decopt.pac.logs import TREES, Thresholds
from decopt.plots import plot_design
from decopt.store.form import save as save_claim

Epsilon = Annotated[
    float, Option(help="The shortfall from the best that does not matter.", metavar="E")
]
Delta = Annotated[float, Option(help="The chance of error.", metavar="D")]


@command("design")
def design_command(
    *,
    rewards: Annotated[
        Path,
        Argument(
            help="Mean rewards: a header of actions, and a row for each named context. A column "
            'such as "probability" or "share" gives the contexts\' chances; '
            "without it they are equal."
        ),
    ],
    policies: Annotated[
        Path, Argument(help="A header of contexts, and a row of actions for each named policy.")
    ],
    epsilon: Epsilon = 0.0,
    delta: Delta = 0.05,
    probability: Annotated[
        str | None, Option(help="The column of chances, by another name.", metavar="NAME")
    ] = None,
    sigma: Annotated[
        float | None, Option(help="The standard deviation of the noise.", metavar="S")
    ] = None,
    save: Save = None,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Design the experiment that finds the best policy."""
    problem = read_bandit(rewards, policies, layout, probability)
    result = complexity(problem, epsilon, delta=delta)
    lines, least, forecast = [str(result)], None, None
    if sigma is not None:
        least = result.sample_lower_bound(delta, sigma=sigma)
        lines.append(f"At sigma {exactly(sigma)}, that is at least {math.floor(least):,} samples.")
    elif problem.rewards.min() >= 0 and problem.rewards.max() <= 1:
        forecast = estimate_samples(problem, epsilon, delta)
        lines.append(f"If each reward is 0 or 1, decopt's learner takes {_about(forecast)}.")
    if save is not None:
        save_claim(result, save)
    output.show(result, text="\n".join(lines), samples=least, estimated_samples=forecast)
    output.draw(plot_design, result)


@command("decide")
def decide_command(
    *,
    log: Annotated[Path, Argument(help="A header, and a row for each sample.")],
    epsilon: Epsilon,
    delta: Delta = 0.05,
    context: Annotated[
        list[str] | None,
        Option(help='A column of the context; repeatable. By default, "context".', metavar="NAME"),
    ] = None,
    no_context: Annotated[
        bool, Option("--no-context", help="Choose one action for everyone.")
    ] = False,
    action: Annotated[str, Option(help="The column of actions.", metavar="NAME")] = "action",
    reward: Annotated[str, Option(help="The column of rewards.", metavar="NAME")] = "reward",
    propensity: Annotated[
        str | None,
        Option(
            help="The column of the actions' chances, or one chance for all, such as 0.5 for an "
            'even split in two. By default, "propensity". A guarantee needs it.',
            metavar="NAME",
        ),
    ] = None,
    policies: Annotated[str, Option(help="all, stumps or trees.", metavar="CLASS")] = "all",
    thresholds: Annotated[
        list[str] | None,
        Option(
            help="Where to cut a column of numbers, such as age=30,50; repeatable. Or a number of "
            "quantiles at which to cut each.",
            metavar="CUTS",
        ),
    ] = None,
    reward_range: Annotated[
        tuple[float, float], Option(help="The least and the most reward.", metavar="LOW HIGH")
    ] = (0.0, 1.0),
    sigma: Annotated[
        float | None, Option(help="The noise's scale, in place of a range.", metavar="S")
    ] = None,
    baseline: Annotated[
        str | None,
        Option(help="The action to measure lift over. By default, the first.", metavar="ACTION"),
    ] = None,
    as_json: Json = False,
    layout: LayoutOptions,
) -> None:
    """Find the best policy in a log, and estimate the samples that would prove it."""
    if context and no_context:
        raise InputError("--context and --no-context are both given. Leave one out.")
    cuts, chances = _thresholds(thresholds or []), number((propensity or "").replace(",", "."))
    if chances is not None:
        as_number(chances, "--propensity", low=1e-12, high=1)
    named = ([] if no_context else context or None, action, reward, chances or propensity)
    ordered = None if policies in TREES or isinstance(cuts, int) else cuts or ()
    frame, roles = read_samples(log, layout, named, ordered=ordered)
    columns, action, reward, column = roles
    problem = ContextualBandit.from_log(
        frame,
        policies,
        context=columns,
        action=action,
        reward=reward,
        propensity=chances or column,
        thresholds=cuts,
    )
    learner = PACLearner(problem, epsilon, delta, reward_range=reward_range, sigma=sigma)
    least, most = float(frame[reward].min()), float(frame[reward].max())
    if sigma is None and (least < reward_range[0] or most > reward_range[1]):
        raise InputError(
            f'"{reward}" runs from {least:g} to {most:g}. Give --reward-range with the least and '
            "the most that a reward could be, or --sigma with the noise's scale."
        )
    samples = estimate_samples(problem, epsilon, delta, reward_range=reward_range, sigma=sigma)
    policy, proved = best_policy(problem), "Nothing is proved without --propensity."
    if chances or column is not None:
        given = chances or frame[column]
        learner.tell(None, frame, frame[action].astype(str), frame[reward], propensities=given)
        proved = f"Nothing is proved by these {len(frame):,} samples."
        if learner.regret_bound < (math.inf if sigma else reward_range[1] - reward_range[0]):
            policy, proved = learner.policy, str(learner)
    rule = problem.rule(policy)
    lines, table = [str(rule), proved], learner.estimates(baseline)
    if table.value.notna().any():
        lines.append(_estimates(table, delta))
    if unused := [name for name in frame if name not in (*columns, action, reward, column, "")]:
        lines.append(plain(f"The columns {listing(unused)} are not used."))
    if not learner.done:
        lines.append(f"If the log's means are true, a new experiment takes {_about(samples)}.")
    assert problem.context_table is not None
    answer = {
        "policy": dict(
            zip(problem.context_names, np.take(problem.action_names, policy), strict=True)
        ),
        "rule": rule.name,
        "done": learner.done,
        "regret_bound": learner.regret_bound,
        "estimated_samples": samples,
        "thresholds": problem.context_table.thresholds,
        "baseline": table.attrs["baseline"],
        "estimates": table.reset_index().replace({math.nan: None}).to_dict("records"),
    }
    Output(as_json=as_json).show(answer, text="\n".join(lines))


def _estimates(table: Any, delta: float) -> str:
    """Write each policy's value and lift, with intervals that are rounded outwards."""
    shown = table[[]].rename(index=plain).rename_axis(None)
    for name in ("value", "lift"):
        parts = zip(table[name], table[f"{name}_lower"], table[f"{name}_upper"], strict=True)
        shown[name] = [
            "unknown" if math.isnan(it) else f"{it:.4g} [{at_least(low, 3)}, {at_most(high, 3)}]"
            for it, low, high in parts
        ]
    return (
        f'{shown.to_string()}\nLift is over "{plain(table.attrs["baseline"])}". All the intervals '
        f"hold together with probability {confidence(delta)}."
    )


def _about(samples: float) -> str:
    return f"about {samples:,.0f} samples" if samples < math.inf else "endless samples"


def _thresholds(given: list[str]) -> Thresholds:
    if len(given) == 1 and given[0].isdecimal():
        return int(given[0])
    cuts: dict[str, list[float]] = {}
    for text in given:
        name, _, edges = text.rpartition("=")
        for edge in edges.split(","):
            if not name or (value := number(edge.strip())) is None:
                raise InputError(
                    f'--thresholds is "{text}"; give a column and its cuts, such as age=30,50, or '
                    "one number of quantiles."
                )
            cuts.setdefault(name, []).append(value)
    return cuts or None


@command("allocate")
def allocate_command(
    *,
    candidates: Annotated[
        Path,
        Argument(help="A header of factors, and a row of numbers or words for each possible run."),
    ],
    runs: Annotated[int, Option(help="The number of runs to choose.", metavar="N")],
    model: Annotated[
        str, Option(help=f"The terms to fit: {', '.join(MODELS)}.", metavar="NAME")
    ] = "linear",
    targets: Annotated[
        Path | None, Option(help="Where to predict, if not at the candidates.", metavar="FILE")
    ] = None,
    repeats: Annotated[bool, Option(help="Whether a candidate may be run twice.")] = True,
    earlier: Annotated[
        str | None, name_option("The column that counts the runs already made.")
    ] = None,
    as_json: Json = False,
    layout: LayoutOptions,
) -> None:
    """Choose the runs that make a regression's largest variance of prediction least."""
    factors, wanted = read_candidates(candidates, layout), None
    done = np.zeros(len(factors))
    if earlier is not None:
        done = factors.pop(as_choice(earlier, "--earlier", list(factors))).to_numpy()
    if targets is not None:
        points = read_candidates(targets, dataclasses.replace(layout, columns=None))
        if missing := [name for name in factors if name not in points]:
            raise InputError(f"{targets}: it has no {listing(missing)}. Give it every factor.")
        wanted = terms(points, model, factors)
    design = optimal_design(terms(factors, model, factors), wanted)
    counts = design.allocate(runs, repeats=repeats, earlier=done)
    variance, efficiency = design.variance(counts + done), design.efficiency(counts + done)
    sheet = factors[counts > 0].map(lambda it: plain(it) if isinstance(it, str) else exactly(it))
    sheet = sheet.rename(index=plain, columns=plain)
    sheet.insert(len(sheet.columns), "runs", counts[counts > 0], allow_duplicates=True)
    lines = [
        sheet.to_string(),
        f'{counted(runs, "run")} for the model "{model}", with '
        f"{counted(design.features.shape[1], 'term')} and independent noise of variance 1",
        f"largest variance  at most {at_most(variance)}",
        f"efficiency        at least {at_least(efficiency, 4)}",
    ]
    more = {"counts": counts, "variance": variance, "efficiency": efficiency}
    Output(as_json=as_json).show(design, text="\n".join(lines), **more)
