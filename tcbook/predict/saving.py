"""A plan as plain arrays. The keys are the saved format, and stay when an attribute is renamed."""

import json
from dataclasses import replace
from typing import Any

import numpy as np

from tcbook.model.correlation import Correlation
from tcbook.model.cp import Model
from tcbook.model.holes import Holes
from tcbook.model.noise import Noise
from tcbook.model.order import Order
from tcbook.predict.average import Average
from tcbook.predict.forecast import Forecast, Held
from tcbook.predict.members import Member, untie
from tcbook.predict.predictor import Plan
from tcbook.solve.solution import Solution

_HELD = ("cells", "folds", "pieces", "values", "shapes", "variance", "doubt", "clues")
_CARRIED_IN_FORMAT_2 = ((0.6, 0.8), (0.95, 0.4))  # along every ordered mode


def to_arrays(plan: Plan) -> dict[str, Any]:
    floor, orders, average, of_noise, pooled = plan
    settings: dict[str, Any] = {
        "never_negative": floor == 0,
        "orders": [(each.mode, each.likeness, each.period, each.period_likeness) for each in orders],
    }
    arrays: dict[str, Any] = {f"order_{each.mode}": np.array([each.slices, each.places]) for each in orders}
    if pooled is not None:
        arrays |= {"pooled_rows": pooled.rows, "pooled_signs": pooled.signs}
    if average is not None:
        settings["powers"] = [member.power for member in average.members]
        settings["carried"], settings["of_noise"] = average.carried, of_noise
        settings["fibres"] = list(average.holes.fibres.items())
        arrays |= {f"member_{number}": member.rows for number, member in enumerate(average.members)}
        arrays |= {
            f"held_{name}": each
            for name, each in zip(_HELD, (*average.held[:3], *average.held.forecast), strict=True)
        }
        levels, weights, *_ = average.problem.noise
        arrays |= {"average_values": average.problem.values} if average.single.problem.censoring else {}
        arrays |= {"average_shares": average.shares, "average_levels": levels, "average_weights": weights}
    return arrays | {"predictor": json.dumps(settings)}


def from_arrays(arrays: dict[str, np.ndarray], single: Solution) -> Plan:
    settings, orders = json.loads(str(arrays["predictor"])), []
    for mode, *likenesses in settings["orders"]:
        slices, places = arrays[f"order_{mode}"]
        if not np.array_equal(np.sort(slices), np.arange(single.problem.layout.shape[mode])):
            raise ValueError("An order does not match its mode.")
        orders.append(Order(mode, slices.astype(int), places, *likenesses))
    plan = Plan(0.0 if settings["never_negative"] else -np.inf, tuple(orders))
    if "pooled_rows" in arrays:
        pooled = Model(arrays["pooled_rows"], arrays["pooled_signs"])
        if pooled.rows.shape != (single.problem.layout.size, pooled.rank):
            raise ValueError("The pooled fit does not match the observations.")
        return plan._replace(pooled=pooled)
    if "powers" not in settings:
        return plan
    problem = replace(single.problem, censoring=None).with_orders(plan.orders)
    noise = Noise(arrays["average_levels"], arrays["average_weights"], known=problem.noise.known)
    members = [Member(arrays[f"member_{number}"], power) for number, power in enumerate(settings["powers"])]
    # The compiled loops trust these shapes.
    if noise.levels.shape != (problem.layout.size,) or {each.rows.shape[:-1] for each in members} != {
        (untie(problem.layout)[0].size,)
    }:
        raise ValueError("The average does not match the observations.")
    cells, folds, pieces, *forecast = (arrays[f"held_{name}"] for name in _HELD)
    problem = replace(problem, noise=noise, values=arrays.get("average_values", problem.values))
    fixed = [(order.mode, *each) for order in orders for each in _CARRIED_IN_FORMAT_2]
    carried = tuple(Correlation(*each) for each in settings.get("carried", fixed))
    held = Held(cells, folds, pieces, Forecast(*forecast))
    holes = Holes(problem, dict(settings["fibres"]))
    average = Average(problem, holes, single, members, carried, arrays["average_shares"], held)
    return plan._replace(average=average, of_noise=settings.get("of_noise", False))
