"""A fitted Auto estimator as the plain record that the reports and `--json` show."""

from typing import Any

import numpy as np

from svmith.estimators.linear import BaseLinearSVM
from svmith.report import summaries
from svmith.report.page import Page, summary_html

_MOST_COLUMNS = 100


def fit_summary(model: Any) -> dict[str, Any]:
    best = model.best_estimator_
    return {
        "task": "classification" if hasattr(model, "classes_") else "regression",
        "rows": model.n_rows_,
        "scoring": model.scoring_,
        "cv_score": model.cv_score_,
        "cv_error": model.cv_error_,
        "baseline": model.baseline_score_,
        "validation": model.validation_,
        "best_params": model.best_params_,
        "centers": model.n_centers_,
        "linear_weights": best.coef_.size if isinstance(best, BaseLinearSVM) else None,
        "is_exact": not hasattr(best, "centers_"),
        "exact": model.exact_,
        "columns": [
            {"name": role.name, "role": role.kind, "reason": role.reason}
            for role in model.plan_.roles
        ],
        "positive": getattr(model, "positive_", None),
        "threshold": getattr(model, "threshold_", None),
        "relatives": model.relatives_,
        "importances": _importances(model),
        "words": getattr(model, "top_words_", []),
        "notes": model.notes_,
        "findings": model.findings_,
    }


def _importances(model: Any) -> dict[str, float]:
    """The share of each of the columns that count most, the largest first."""
    shares, names = model.feature_importances_, model.plan_.names
    if shares is None:
        return {}
    top = np.argsort(-shares, kind="stable")[: min(_MOST_COLUMNS, np.count_nonzero(shares))]
    return {names[j] if names else f"feature {j + 1}": float(shares[j]) for j in top}


def notebook_html(model: Any) -> str:
    record = fit_summary(model)
    facts = [*summaries.column_facts(record), *summaries.model_facts(record)]
    title = f"{model!r}, fitted on {record['rows']:,} rows"
    verdict = summaries.fit_verdict(record)
    return summary_html(Page(title, verdict, facts, record["notes"], summaries.serious(record)))
