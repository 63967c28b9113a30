"""The command that audits one of the usual designs on a table of scenarios."""

from functools import partial
from typing import Annotated, Any

from typer import Option

from decopt.core.errors import InputError
from decopt.core.inputs import as_choice
from decopt.io.cli.application import ClassFile, Experiment, LayoutOptions, Output, Rounds, command
from decopt.io.cli.classes import AGENTS
from decopt.online import designs
from decopt.plots import plot_audit
from decopt.risk.audit.call import audit

_DESIGNS: dict[str, Any] = {
    "equal-split": designs.equal_split,
    "explore-then-commit": designs.explore_then_commit,
    "3+3": designs.three_plus_three,
    "boin": designs.boin,
    "crm": designs.crm,
}


@command("audit")
def audit_command(
    *,
    source: ClassFile,
    design: Annotated[str, Option(help=f"{', '.join([*_DESIGNS, *AGENTS])}.", metavar="NAME")],
    rounds: Rounds,
    experiment: Experiment,
    delta: Annotated[float, Option(help="The chance that a simulated bracket is wrong.")] = 0.01,
    time_limit: Annotated[float, Option(help="About how many seconds to spend.")] = 10.0,
    seed: Annotated[int | None, Option(help="The simulation's.")] = None,
    output: Output,
    layout: LayoutOptions,
) -> None:
    """Bracket a design's worst risk, beside that of the best design."""
    spelled = design.lower().replace("_", "-").replace("three-plus-three", "3+3")
    name, options = as_choice(spelled, "--design", [*_DESIGNS, *AGENTS]), experiment.options
    if name in ("boin", "crm") and source.target is None:
        raise InputError(f"{name} needs --target, the chance of toxicity to aim at, such as 0.25.")
    if name == "3+3" and source.target is None and source.rewards is None:
        raise InputError("3+3 is for a table of toxicities. Say which dose is best with --target.")
    if name in AGENTS:
        agent: Any = AGENTS[name][1]
    else:
        own = {"cohort": experiment.cohort, "target": None if name == "3+3" else source.target}
        agent = partial(_DESIGNS[name], **{key: it for key, it in own.items() if it is not None})
    result = audit(
        agent, source.read(layout), rounds, delta=delta, time_limit=time_limit, rng=seed, **options
    )
    output.show(result, minimax=result.minimax, hard_model=result.hard_model)
    output.draw(plot_audit, result)
