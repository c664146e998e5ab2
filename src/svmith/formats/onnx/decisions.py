"""From the functions' values to labels, scores and probabilities, as ONNX operators."""

import numpy as np

from svmith.formats.onnx.graph import DOUBLE, INT64, Graph, Output
from svmith.training.model import LARGEST_EXPONENT, KernelModel
from svmith.training.pairs import pair_classes
from svmith.training.probability import LEAST_PAIRWISE


def decide(graph: Graph, values: str, model: KernelModel, *, by_pair: bool) -> dict[str, Output]:
    """Return the outputs by name. A label is its position among the classes, or 1 for an inlier."""
    if model.kind == "regression":
        return {"value": (_prediction(graph, values, model), DOUBLE, [])}
    if model.kind == "one_class":
        scores = graph.Reshape(values, [-1])
        inside = graph.Cast(graph.GreaterOrEqual(scores, 0.0), to=INT64)
        return {"label": (inside, INT64, []), "scores": (scores, DOUBLE, [])}
    n_classes = len(model.classes)
    winner, scores = (_by_vote if model.kind == "pairs" else _by_score)(graph, values, model)
    outputs: dict[str, Output] = {}
    if model.calibration is not None:
        calibrated = graph.Add(graph.Mul(values, model.calibration.slope), model.calibration.offset)
        if model.kind == "pairs":
            chances = _pairwise_probabilities(graph, calibrated, n_classes)
        else:
            chances = graph.Softmax(_by_class(graph, calibrated, model), axis=1)
        outputs["probabilities"] = chances, DOUBLE, [n_classes]
        if model.rule.by_probability:
            costs = model.rule.costs
            winner = _best(graph, chances if costs is None else graph.Mul(chances, costs))
    if n_classes == 2:
        outputs["scores"] = scores, DOUBLE, []
    elif by_pair:
        outputs["scores"] = values, DOUBLE, [len(model.expansion.intercept)]
    else:
        outputs["scores"] = scores, DOUBLE, [n_classes]
    return {"label": (winner, INT64, []), **outputs}


def _prediction(graph: Graph, values: str, model: KernelModel) -> str:
    values = graph.Reshape(values, [-1])
    if model.target is None:
        return values
    is_log, factor, shift = model.target
    if is_log:
        grown = graph.Exp(graph.Min(values, LARGEST_EXPONENT))
        values = graph.Sub(graph.Mul(grown, float(factor)), float(shift))
    return graph.Max(values, 0.0)


def _best(graph: Graph, table: str) -> str:
    return graph.ArgMax(table, axis=1, keepdims=0)


def _by_class(graph: Graph, values: str, model: KernelModel) -> str:
    """A column for each class, also where two classes share one function."""
    return graph.Pad(values, [0, 1, 0, 0]) if len(model.expansion.intercept) == 1 else values


def _by_score(graph: Graph, values: str, model: KernelModel) -> tuple[str, str]:
    """The class with the highest score, and the decision values."""
    scores = _by_class(graph, values, model)
    winner = _best(graph, scores)
    if len(model.classes) == 2:
        scores = graph.Reshape(graph.MatMul(scores, np.array([[-1.0], [1.0]])), [-1])
    return winner, scores


def _by_vote(graph: Graph, values: str, model: KernelModel) -> tuple[str, str]:
    """The class that wins the pairs' vote, and the decision values."""
    k = len(model.classes)
    rule = model.rule
    if k == 2:
        scores = graph.Reshape(values, [-1])
        return graph.Cast(graph.Not(graph.Less(scores, 0.0)), to=INT64), scores
    won = graph.Cast(graph.Greater(values, 0.0), to=DOUBLE)
    wins = graph.ReduceSum(_pair_table(graph, won, graph.Sub(1.0, won), k), [2], keepdims=0)
    margins = graph.ReduceSum(_pair_table(graph, values, graph.Neg(values), k), [2], keepdims=0)
    squashed = graph.Div(margins, graph.Mul(graph.Add(graph.Abs(margins), 1.0), 3.0))
    scores = graph.Add(wins, squashed)
    if rule.tie_order is not None:
        wins = graph.Sub(wins, np.argsort(rule.tie_order) / k)
    return _best(graph, scores if rule.break_ties else wins), scores


def _pair_table(graph: Graph, for_positive: str, for_negative: str, k: int) -> str:
    """Rows x k x k: what each class has against each other one, from its side of their pair."""
    positive, negative = pair_classes(k)
    places = np.full((k, k), k * (k - 1))  # the diagonal reads a column of zeros
    places[positive, negative], places[negative, positive] = np.arange(k * (k - 1)).reshape(2, -1)
    sides = graph.Pad(graph.Concat(for_positive, for_negative, axis=1), [0, 0, 0, 1])
    return graph.Gather(sides, places, axis=1)


def _pairwise_probabilities(graph: Graph, log_odds: str, k: int) -> str:
    """The coupling of `svmith.training.probability`, solved by Gauss-Jordan elimination."""
    odds_against = graph.Exp(graph.Min(graph.Neg(log_odds), 50.0))
    won = graph.Div(1.0, graph.Add(odds_against, 1.0))
    won = graph.Clip(won, LEAST_PAIRWISE, 1 - LEAST_PAIRWISE)
    lost = graph.Sub(1.0, won)
    if k == 2:
        return graph.Concat(lost, won, axis=1)
    wins = _pair_table(graph, won, lost, k)
    losses = _pair_table(graph, lost, won, k)
    identity = np.eye(k)
    diagonal = graph.Mul(graph.ReduceSum(graph.Mul(losses, losses), [2]), identity)
    system = graph.Add(graph.Sub(diagonal, graph.Mul(wins, losses)), 1.0)
    system = graph.Pad(system, [0, 0, 0, 0, 0, 1], 1.0)
    for i in range(k):  # each step uses up the first column
        column = graph.part(system, 0, 1, 2)
        rest = graph.part(system, 1, k + 1, 2)
        row = graph.Div(graph.part(rest, i, i + 1), graph.part(column, i, i + 1))
        system = graph.Sub(rest, graph.Mul(graph.Sub(column, identity[:, i, None]), row))
    solution = graph.Max(graph.Reshape(system, [-1, k]), 1e-15)
    return graph.Div(solution, graph.ReduceSum(solution, [1]))
