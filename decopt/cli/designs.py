"""The commands of experimental design: ``design``, ``decide`` and ``allocate``."""

import dataclasses
import math
from pathlib import Path
from typing import Annotated

import numpy as np
from typer import Argument, Option

from decopt.cli import options
from decopt.cli.application import command
from decopt.cli.output import Output
from decopt.display import at_least, at_most, counted, exactly, plain
from decopt.errors import InputError
from decopt.files.candidates import MODELS, read_candidates, terms
from decopt.files.cells import Layout
from decopt.files.designs import read_bandit, read_columns
from decopt.files.numbers import number
from decopt.files.saved import save as save_claim
from decopt.inputs import as_choice
from decopt.names import listing
from decopt.pac import ContextualBandit, PACLearner, complexity, estimate_samples, optimal_design
from decopt.pac.rivals import best_policy
from decopt.plots import plot_design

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
            '"probability" gives the contexts\' chances; without it they are equal.'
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
    save: options.Save = None,
    output: Output,
    layout: options.LayoutOptions,
) -> None:
    """Design the experiment that finds the best policy."""
    problem = read_bandit(rewards, policies, Layout(**vars(layout)), probability)
    result = complexity(problem, epsilon, delta=delta)
    if save is not None:
        save_claim(result, save)
    output.show(result)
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
    action: Annotated[str, Option(help="The column of actions.", metavar="NAME")] = "action",
    reward: Annotated[str, Option(help="The column of rewards.", metavar="NAME")] = "reward",
    propensity: Annotated[
        str | None,
        Option(
            help="The column of the actions' chances, or one chance for all, such as 0.5 for an "
            "even split in two. A guarantee needs it.",
            metavar="NAME",
        ),
    ] = None,
    policies: Annotated[str, Option(help="all, stumps or trees.", metavar="CLASS")] = "all",
    reward_range: Annotated[
        tuple[float, float], Option(help="The least and the most reward.", metavar="LOW HIGH")
    ] = (0.0, 1.0),
    sigma: Annotated[
        float | None, Option(help="The noise's scale, in place of a range.", metavar="S")
    ] = None,
    as_json: options.Json = False,
    layout: options.LayoutOptions,
) -> None:
    """Find the best policy in a log, and estimate the samples that would prove it."""
    read = {*(context or ["context"]), reward, propensity}
    frame = read_columns(log, Layout(**vars(layout)), lambda name: name not in read)
    for option, name in (("--action", action), ("--reward", reward)):
        as_choice(name, option, list(frame))
    columns = context or ["context"] * ("context" in frame)
    problem = ContextualBandit.from_log(
        frame, policies, context=columns, action=action, reward=reward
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
    if propensity is not None:
        chances = None if propensity in frame else number(propensity)
        if chances is None:
            chances = frame[as_choice(propensity, "--propensity", list(frame))]
        learner.tell(None, frame, frame[action], frame[reward], propensities=chances)
        policy, proved = learner.policy, str(learner)
    rule = problem.rule(policy)
    lines = [str(rule), proved]
    if unused := [name for name in frame if name not in (*columns, action, reward, propensity, "")]:
        lines.append(plain(f"The columns {listing(unused)} are not used."))
    if not learner.done:
        amount = f"about {samples:,.0f}" if samples < math.inf else "endless"
        lines.append(f"If the log's means are true, a new experiment takes {amount} samples.")
    answer = {
        "policy": dict(
            zip(problem.context_names, np.take(problem.action_names, policy), strict=True)
        ),
        "rule": rule.name,
        "done": learner.done,
        "regret_bound": learner.regret_bound,
        "estimated_samples": samples,
    }
    Output(as_json=as_json).show(answer, text="\n".join(lines))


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
        str | None, Option(help="The column that counts the runs already made.", metavar="NAME")
    ] = None,
    as_json: options.Json = False,
    layout: options.LayoutOptions,
) -> None:
    """Choose the runs that make a regression's largest variance of prediction least."""
    form = Layout(**vars(layout))
    factors, wanted = read_candidates(candidates, form), None
    done = np.zeros(len(factors))
    if earlier is not None:
        done = factors.pop(as_choice(earlier, "--earlier", list(factors))).to_numpy()
    if targets is not None:
        points = read_candidates(targets, dataclasses.replace(form, columns=None))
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
