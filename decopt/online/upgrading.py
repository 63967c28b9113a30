"""Today's agent, from a pickle of release 0.1.0. No other module knows that release's insides."""

import pickle
from pathlib import Path
from typing import Any

import numpy as np

from decopt.classes.adapter import decision_set
from decopt.classes.convex.polytope import PolytopeClass
from decopt.classes.finite.model_class import FiniteClass
from decopt.classes.linear.model_class import LinearClass
from decopt.classes.mdp.inputs import Payouts
from decopt.classes.mdp.model_class import MDPClass
from decopt.classes.mdp.tabular import TabularMDP
from decopt.core.errors import InputError, require
from decopt.online.estimators.noise import noise_scale
from decopt.online.state import AGENTS, State
from decopt.store.files import FilePath

_NUMPY = {
    "ndarray", "dtype", "scalar", "_reconstruct", "_frombuffer", "SeedSequence", "PCG64",
    "PCG64DXSM", "MT19937", "Philox", "SFC64", "__pyx_unpickle_SeedSequence", "__generator_ctor",
    "__bit_generator_ctor", "__randomstate_ctor",
}  # fmt: skip
_OPTIONS = ("rounds", "gamma", "divergence", "rule", "gain", "alpha", "solver", "tolerance")


def upgrade(path: FilePath, *, trusted: bool = False) -> Any:
    """Turn an agent that release 0.1.0 pickled into today's, with all that it had learned.

    It keeps its options, random numbers and certificate, and goes on by today's default gamma.
    Its regressions keep their noise scale. Call ``save`` on the result, and ``load`` after that.
    A pickle is not a safe format, so upgrade only your own.

    Parameters
    ----------
    path
        The pickle.
    trusted
        Whether to import what is not decopt's, numpy's or scikit-learn's, as ``pickle.load``
        would: your own estimator, class or schedule.

    Examples
    --------
    >>> upgrade("agent.pickle").save("agent.json")  # doctest: +SKIP
    """
    try:
        with Path(path).expanduser().open("rb") as file:
            old = _Reader(file, trusted).load()
        if not (isinstance(old, _Old) and "played" in vars(old)):
            raise InputError(f'"{path}" holds no agent of release 0.1.0.')
        return _new(old)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f'Cannot read "{path}": {error.strerror}. Check the path.') from error
    except Exception as error:  # A damaged pickle can raise anything.
        raise InputError(f'"{path}" is no whole pickle of release 0.1.0: {error!r}.') from error


class _Old:
    """Stands in for any class of the release. It holds the attributes, and does nothing."""

    parts: tuple[Any, ...]
    new: Any = None

    def __new__(cls, *parts: Any) -> "_Old":
        old = super().__new__(cls)
        old.parts = parts
        return old


class _Reader(pickle.Unpickler):
    def __init__(self, file: Any, trusted: bool) -> None:
        super().__init__(file)
        self._trusted = trusted

    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]
        if module.startswith("decopt.online.agents."):  # Agents have had ``save`` since they moved.
            raise InputError(
                "The pickle is of an agent that has a save method. Unpickle it with the release "
                "that wrote it, call save(path), and open that file with online.load."
            )
        if package == "decopt":
            return type(name, (_Old,), {})
        if self._trusted or (package == "numpy" and name in _NUMPY):
            return super().find_class(module, name)
        found = super().find_class(module, name) if package == "sklearn" else None
        if isinstance(found, type) and found.__module__.startswith("sklearn."):
            return found
        raise InputError(
            f"The pickle needs {module}.{name}, and importing that runs code. If the file is your "
            "own, give trusted=True."
        )


def _new(old: Any) -> Any:
    """Convert a class, an estimator or an agent once, so that what was shared stays shared."""
    if not isinstance(old, _Old):
        if hasattr(old, "__dict__") and not callable(old):  # The user's own may hold one of ours.
            held = {name: it for name, it in vars(old).items() if isinstance(it, _Old)}
            vars(old).update({name: _new(it) for name, it in held.items()})
        return old
    if old.new is None:
        fields = vars(old)
        is_estimator = fields.keys() & {"feedback", "weights", "_visits"}
        old.new = (_agent if "played" in fields else _estimator if is_estimator else _class)(old)
    return old.new


def _names(old: Any) -> list[str]:
    return [*map(str, range(vars(old)["size"]))] if isinstance(old, _Old) else list(old)


def _class(old: Any) -> Any:
    kind, fields = type(old).__name__, vars(old)
    names: Any = {it: _names(fields[it]) for it in fields if it.endswith("_names")}
    match kind:
        case "ConvexHull":
            return _new(old.members).convex_hull()
        case "PolytopeClass":
            return PolytopeClass(old.matrix, old.bound, **names)
        case "LinearClass" if "graph" in fields:
            return LinearClass.from_graph(old.graph, **names)
        case "LinearClass":
            read = None if fields["_kind"] == "bandit feedback" else old.observations
            return LinearClass(old.features, observations=read, **names)
        case "TabularMDP":
            moves = fields["_transitions"]
            table = moves[0] if len(moves) == 1 else moves
            zeros = np.zeros(table.shape[:-1])
            mdp = TabularMDP(
                table, zeros, old.initial, horizon=old.horizon, noise=old.noise, **names
            )
            mdp.restore(moves, old.initial, Payouts(*old.payouts.parts))
            return mdp
        case "MDPClass":
            if listed := fields["_listed"]:
                names |= {"policies": listed[0], "decision_names": _names(listed[1])}
            limits = {"max_policies": fields["_limit"], "time_limit": old.time_limit}
            return MDPClass(map(_new, old.mdps), **limits, **names)
        case "PolicyTable":
            mdps = map(_new, old.noise.laws.mdps)
            return MDPClass(mdps, policies=old.noise.policies, **names).finite()
    noise = vars(old.noise)
    if "probabilities" in noise:
        return FiniteClass.categorical(noise["probabilities"], noise["rewards"], **names)
    cells = noise.get("cells", old.noise)
    name = {"Noise": None, "Bernoulli": "bernoulli", "Gaussian": "gaussian"}[type(cells).__name__]
    sigma = np.broadcast_to(vars(cells).get("sigma", 1.0), cells.means.shape)
    if "cells" in noise:
        shape = len(cells.means), -1, noise["actions"]
        parts = cells.means.reshape(shape), noise["context_probabilities"], noise["policies"]
        scale = sigma.reshape(shape) if name == "gaussian" else None
        return FiniteClass.contextual(*parts, noise=name, sigma=scale, **names)
    if name == "gaussian":
        return FiniteClass.gaussian(cells.means, sigma, **names)
    return FiniteClass(cells.means, noise=name, **names)


def _models(old: Any, names: Any) -> Any:
    """Return a class, or the names that stood in for one."""
    return _new(old) if isinstance(old, _Old) or hasattr(old, "decision_names") else _names(names)


def _estimator(old: Any) -> Any:
    kind, fields = type(old).__name__, vars(old)
    options: dict[str, Any]
    if kind == "ExponentialWeights":
        options = {name: fields[name] for name in ("loss", "rate", "output", "divergence", "prior")}
        options["models"] = models = _new(old.models)
        # The default scale was a guess, on which no bound may rest.
        options["sigma"] = (
            None if old.sigma == noise_scale(decision_set(models), None) else old.sigma
        )
        logs = fields["_log_weights"]
        return _built(kind, options, {"weights": old.weights, "log_weights": logs - logs.max()})
    if kind == "EpisodeCounts":
        visits, share = fields["_visits"], 1 / old.shape[1]
        options = {"models": old.shape, "reward_range": old.reward_range}
        moves = np.pad(np.rint(fields["_moves"] - share), [(0, 0)] * 3 + [(0, 1)])
        counts = {
            "starts": np.rint(fields["_starts"] - share),
            "moves": moves,
            "visits": visits - 1,
        }
        counts["totals"] = fields["_totals"] - old.reward_range[1]
        return _built(kind, options | {"stationary": len(visits) < old.shape[0]}, counts)
    options = {"models": _models(old.feedback.models, old.feedback.names), "sigma": old.sigma}
    if kind == "SklearnRegressor":
        fresh = require("sklearn.base", "sklearn").clone(old.regressors[0], safe=False)
        options |= {"regressor": fresh, "regressors": old.regressors}
    else:
        options |= {name: fields[name] for name in ("ridge", "step") if name in fields}
        options["level"] = 0.0
    return _taught(_built(kind, options, {}), old, 0)


def _taught(new: Any, old: Any, outcomes: int) -> Any:
    """Give a regression what the old one knew. Today a vector's constant comes first."""
    fields, cells = vars(old), vars(old.feedback)["_contexts"]
    if (shape := fields["_shape"]) is None:
        return new
    size, is_table = shape[-1], len(shape) == 2
    context = np.zeros(shape if is_table else size - old.feedback.intercept)
    new.predict(0 if cells else context if context.size else None)  # This sets the shape.
    if "regressors" in fields:
        return _restored(new, {"widths": size * np.array(fields["_fitted"], dtype=np.int64)})
    place = np.eye(size, size + 1, 1) if cells else np.roll(np.eye(size), not is_table, axis=1)
    fits = np.stack([old.coefficients @ place, 0 * old.coefficients @ place], axis=1)
    if "_steps" in fields:
        return _restored(new, {"fits": fits, "steps": fields["_steps"]})
    # Rows with the data's own sums of squares stand in for the data, which is gone.
    covariances, factors = fields["_roots"] @ fields["_roots"].mT, new.state()["factors"]
    table = new.feedback.table
    constant = np.ones(size) if cells else np.eye(size)[-1] * (not is_table)
    if is_table and table is not None and table.shape == shape:
        constant = np.linalg.lstsq(table, np.ones(len(table)))[0]
        constant *= np.allclose(table @ constant, 1)
    for block, inverse in enumerate(np.linalg.inv(covariances)):
        values, vectors = np.linalg.eigh(inverse - old.ridge * np.eye(size))
        rows = (vectors * np.sqrt(values * (values > 1e-9 * (values[-1] + old.ridge)))).T
        rewards = np.linalg.lstsq(rows.T, inverse @ old.coefficients[block])[0]
        ones = rows @ constant
        fits[block, 1] = covariances[block] @ (ones @ rows) @ place
        data = np.column_stack([ones[:, None][:, : bool(cells)], (rows @ place)[:, bool(cells) :]])
        data = np.column_stack([data, rewards, ones])
        factors[block, :size] = np.linalg.qr(data, "r")
        factors[block, -1, -1] = 0 if constant.any() else outcomes**0.5
    totals = np.array([0, 0, 0, outcomes, 1, -old.sigma, old.sigma], dtype=float)
    roots = place.T @ fields["_roots"].mT @ place
    return _restored(new, {"fits": fits, "roots": roots, "factors": factors, "totals": totals})


def _agent(old: Any) -> Any:
    kind, fields = type(old).__name__, vars(old)
    learner = fields.get("estimator")
    given = vars(fields["_solver"]) | fields if "_solver" in fields else fields
    options = {name: given[name] for name in _OPTIONS if name in given}
    state = {"played": old.played, "updates": old.updates}
    if "_ledger" in fields:
        state["ledger"] = vars(fields["_ledger"]) | {"tau_sum": 0.0}
        options["estimator"] = _new(learner)
        if fields["_delta"] is not None:
            options["delta"] = fields["_delta"]
        if kind != "E2D":
            del options["divergence"]
    if kind == "TabularE2D":
        whole = vars(learner).get("reward_range", (0, fields["_span"] / old.shape[0]))
        options |= {"models": old.shape, "reward_range": whole}
    elif "models" in fields:
        options["models"] = _models(old.models, old.decision_names)
    else:  # A baseline builds its own estimator.
        settings = _new(learner).options()
        shared = ("prior",) if "prior" in settings else ("ridge", "level") * (kind == "LinUCB")
        options |= {name: settings[name] for name in ("models", "sigma", *shared)}
        state["estimator"] = _new(learner).state()
    if kind == "UCB":
        options["sigma"] = old.sigma
        state |= {"counts": fields["_counts"], "totals": fields["_totals"]}
    new = _built(kind, options, state)
    if kind == "ThompsonSampling" and "feedback" in vars(learner):
        _taught(new.estimator, learner, old.updates)
    new.rng = old.rng
    return new


def _built(kind: str, options: dict[str, Any], state: dict[str, Any]) -> Any:
    return _restored(AGENTS.forms[kind].type(**options), state)


def _restored(new: Any, state: dict[str, Any]) -> Any:
    """Restore some entries of the state, and leave the rest as they are."""
    new.restore(State(new.state() | state))
    return new
