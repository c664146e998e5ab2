"""Running the command inside a test, and small tables to run it on."""

import contextlib
import io
from typing import NamedTuple

import numpy as np
import pandas as pd

from svmith.cli.app import main

# These spare a test the search.
FIXED = ("--C", 4, "--gamma", 0.25, "--kernel", "rbf", "--scale", "standard")


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


def run(*arguments):
    out, err = io.StringIO(), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = main(list(map(str, arguments)))
    return Outcome(status, out.getvalue(), err.getvalue())


def output(*arguments):
    status, out, err = run(*arguments)
    assert status == 0, err
    return out


def refusal(*arguments):
    status, _, err = run(*arguments)
    assert status == 2
    (message,) = [line for line in err.splitlines() if "Compiling" not in line]
    assert message.startswith("svmith: error: ")
    return message


def plants(n_rows=150, labels=("007", "+1", "érable"), seed=0):
    """An id, a telling number, a useless one with gaps, a category, and a class."""
    random = np.random.default_rng(seed)
    codes = np.arange(n_rows) % len(labels)
    return pd.DataFrame(
        {
            "plant_id": [f"{number:05}" for number in range(n_rows)],
            "height": (2 * codes + random.normal(0, 0.6, n_rows)).round(3),
            "noise": np.where(random.random(n_rows) < 0.1, np.nan, random.random(n_rows).round(3)),
            "soil": random.choice(["clay", "sand"], n_rows),
            "kind": np.array(labels, object)[codes],
        }
    )


def written(frame, path, **options):
    frame.to_csv(path, index=False, **options)
    return path
