import signal
import subprocess
import sys
import warnings

import pytest
from command import output, refusal, run

import svmith
from svmith.cli import app
from svmith.data.output import whole_file


@pytest.mark.parametrize("arguments", [["--help"], ["fit", "--help"], ["predict", "-h"], []])
def test_help_loads_no_numerics(arguments):
    script = (
        f"import sys; from svmith.cli.app import main; status = main({arguments}); "
        "sys.exit(status or sorted({'numpy', 'pandas', 'numba'} & set(sys.modules)) or 0)"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, encoding="utf-8")
    assert (done.returncode, done.stderr) == (0, "")
    assert "Usage: svmith" in done.stdout


def test_version():
    assert output("--version").strip() == svmith.__version__


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["fti"], "fti"),
        (["fit"], "svmith fit --help"),
        (["fit", "a.csv", "--max-time", "soon"], "soon"),
        (["fit", "a.csv", "--max-centers", "0"], "--max-centers"),
        (["fit", "a.csv", "--C", "-1"], "--C"),
        (["fit", "no such file.csv"], "no such file.csv"),
        (["predict", "no such model", "a.csv"], "no such model"),
    ],
)
def test_bad_arguments_get_one_message(arguments, words):
    assert words in refusal(*arguments)


@pytest.mark.parametrize(
    "number", [number for number in signal.Signals if number.name[3:] in ("INT", "TERM", "HUP")]
)
def test_an_interrupt_ends_quietly_and_leaves_no_file(number, monkeypatch, tmp_path):
    def work(_):
        with whole_file(tmp_path / "out.csv"):
            try:
                signal.raise_signal(number)
            except KeyboardInterrupt:  # as DuckDB does
                raise RuntimeError("Query interrupted") from None

    monkeypatch.setattr(app, "_dispatch", work)
    previous = signal.signal(number, signal.default_int_handler)
    try:
        assert run("fit") == (128 + number, "", "svmith: interrupted.\n")
    finally:
        signal.signal(number, previous)
    assert not list(tmp_path.iterdir())


def test_a_warning_is_one_plain_line_that_cannot_steer_the_terminal(monkeypatch):
    monkeypatch.setattr(app, "_dispatch", lambda _: warnings.warn("odd \x1b[2J", stacklevel=1))
    assert run("fit") == (0, "", "svmith: warning: odd \\x1b[2J\n")


def test_a_closed_pipe_ends_quietly():
    script = (
        "import sys; from svmith.cli import app; "
        "app._dispatch = lambda _: print('row\\n' * 10**6); sys.exit(app.main([]))"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script], **pipes) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 141


@pytest.mark.parametrize(("module", "unneeded"), [("predicting", "sklearn"), ("ranges", "numba")])
def test_libsvm_programs_start_without_what_they_do_not_need(module, unneeded):
    modules = f"svmith.cli.libsvm.commands, svmith.formats.libsvm.{module}"
    code = f"import sys, {modules}; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {unneeded, "pandas", "cyclopts"}.isdisjoint(loaded)
