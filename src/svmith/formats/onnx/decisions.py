"""From the functions' values to labels, scores and probabilities, as ONNX operators."""

from __future__ import annotations

import numpy as np

from svmith.formats.blueprint import Blueprint
from svmith.formats.onnx.graph import DOUBLE, INT64, Graph, Output


def decide(graph: Graph, values: str, blueprint: Blueprint) -> dict[str, Output]:
    """The outputs by name. A label is still its position among the classes, or 1 for an inlier."""
    parts, k = blueprint.parts, len(blueprint.parts.classes)
    if parts.regresses:
        return {"value": (graph.Reshape(values, [-1]), DOUBLE, [])}
    if blueprint.rule == "scores":
        winner, shares, scores = _by_scores(graph, values, blueprint)
    elif k:
        winner, shares, scores = _by_pairs(graph, values, blueprint)
    else:
        scores, shares = graph.Reshape(values, [-1]), None
        winner = graph.Cast(graph.Greater(scores, 0.0), to=INT64)
    width = len(parts.expansion.intercept) if blueprint.by_pairs else k
    outputs: dict[str, Output] = {"label": (winner, INT64, [])}
    if shares is not None:
        outputs["probabilities"] = shares, DOUBLE, [k]
    if blueprint.plan is None:  # an Auto model's scores only restate its probabilities
        outputs["scores"] = scores, DOUBLE, [width] if k > 2 else []
    return outputs


def _best(graph: Graph, table: str) -> str:
    return graph.ArgMax(table, axis=1, keepdims=0)


def _by_scores(graph: Graph, values: str, blueprint: Blueprint) -> tuple[str, str | None, str]:
    scores, n_functions = values, len(blueprint.parts.expansion.intercept)
    if len(blueprint.parts.classes) == 2:
        difference = graph.MatMul(values, np.array([[-1.0], [1.0]])[-n_functions:])
        scores, values = graph.Reshape(difference, [-1]), graph.Pad(difference, [0, 1, 0, 0])
    shares = graph.Softmax(graph.Mul(values, float(blueprint.sharpness)), axis=1)
    return _best(graph, values), shares, scores


def _by_pairs(graph: Graph, values: str, blueprint: Blueprint) -> tuple[str, str | None, str]:
    parts, k, shares = blueprint.parts, len(blueprint.parts.classes), None
    if len(parts.prob_a):
        offset = -parts.prob_b if k == 2 else parts.prob_b
        odds = graph.Exp(graph.Min(graph.Add(graph.Mul(values, parts.prob_a), offset), 50.0))
        won = graph.Clip(graph.Div(1.0, graph.Add(odds, 1.0)), 1e-7, 1 - 1e-7)
        lost = graph.Sub(1.0, won)
        shares = graph.Concat(lost, won, axis=1) if k == 2 else _coupled(graph, won, lost, k)
    if k == 2:
        scores = graph.Reshape(values, [-1])
        winner = graph.Cast(graph.Not(graph.Less(scores, 0.0)), to=INT64)
    else:
        won = graph.Cast(graph.Greater(values, 0.0), to=DOUBLE)
        wins = graph.ReduceSum(_duels(graph, won, graph.Sub(1.0, won), k), [2], keepdims=0)
        margins = graph.ReduceSum(_duels(graph, values, graph.Neg(values), k), [2], keepdims=0)
        tally = graph.Add(
            wins, graph.Div(margins, graph.Mul(graph.Add(graph.Abs(margins), 1.0), 3.0))
        )
        if blueprint.order is not None:
            wins = graph.Sub(wins, np.argsort(blueprint.order) / k)
        winner = _best(graph, tally if blueprint.rule == "margins" else wins)
        scores = values if blueprint.by_pairs else tally
    if shares is not None and blueprint.rule == "probability":
        winner = _best(graph, shares)
    return winner, shares, scores


def _duels(graph: Graph, first: str, second: str, k: int) -> str:
    """Rows x k x k: what each class has against each other, from its side of their pair."""
    (a, b), places = np.triu_indices(k, 1), np.full((k, k), k * (k - 1))
    places[a, b], places[b, a] = np.arange(k * (k - 1)).reshape(2, -1)
    sides = graph.Pad(graph.Concat(first, second, axis=1), [0, 0, 0, 1])
    return graph.Gather(sides, places, axis=1)


def _coupled(graph: Graph, won: str, lost: str, k: int) -> str:
    """The system of `svmith.estimators.probability`, solved by Gauss-Jordan elimination."""
    wins, losses, identity = _duels(graph, won, lost, k), _duels(graph, lost, won, k), np.eye(k)
    diagonal = graph.Mul(graph.ReduceSum(graph.Mul(losses, losses), [2]), identity)
    system = graph.Add(graph.Sub(diagonal, graph.Mul(wins, losses)), 1.0)
    system = graph.Pad(system, [0, 0, 0, 0, 0, 1], 1.0)
    for i in range(k):  # each step uses up the first column
        column, rest = graph.part(system, 0, 1, 2), graph.part(system, 1, k + 1, 2)
        row = graph.Div(graph.part(rest, i, i + 1), graph.part(column, i, i + 1))
        system = graph.Sub(rest, graph.Mul(graph.Sub(column, identity[:, i, None]), row))
    solution = graph.Max(graph.Reshape(system, [-1, k]), 1e-15)
    return graph.Div(solution, graph.ReduceSum(solution, [1]))
