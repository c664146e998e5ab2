import json

import pytest
from sklearn.datasets import load_iris

from svmith import compare
from svmith.cli.app import main


@pytest.fixture
def iris(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    frame = load_iris(as_frame=True).frame
    frame.to_csv("iris.csv", index=False)
    return frame


def test_json_holds_what_the_function_returns(iris, capsys):
    assert main(["compare", "iris.csv", "--protocol", "paper", "--json"]) == 0
    output = capsys.readouterr()
    expected = compare({"iris": (iris.iloc[:, :4], iris.target)}, protocol="paper")
    assert json.loads(output.out) == expected.to_dict()
    assert "target 'target' (the last column)" in output.err


def test_text_shows_each_table_their_mean_and_the_gammas(iris, capsys):
    iris.to_csv("iris.txt", sep=";", decimal=",", index=False)
    options = ["--classifier", "KNN,pnn", "--normalization", "unit", "--max-rows", "90"]
    assert main(["compare", "iris.csv", "iris.txt", *options, "--ignore", "1"]) == 0
    _, first, second, mean, gammas = capsys.readouterr().out.split("\n\n")
    assert first.startswith("iris.csv: 90 rows, 3 columns, 3 classes")
    assert "a sample of 150 rows" in first
    assert second == first.replace("iris.csv", "iris.txt")
    assert mean.splitlines()[-1].split() == ["unit", *first.splitlines()[-1].split()[1::3]]
    assert sum(map(int, gammas.splitlines()[-1].split()[1:-2])) == 10


@pytest.mark.usefixtures("iris")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "No table is given"),
        (["iris.csv", "absent.csv"], "absent.csv"),
        (["iris.csv", "--target", "1"], "looks like a quantity"),
        (["iris.csv", "--target", "kind"], "In 'iris.csv'"),
        (["iris.csv", "--grid", "huge"], "standard, wide"),
        (["iris.csv", "--C", "0"], "C must be a number above 0"),
    ],
)
def test_bad_input_exits_2(arguments, message, capsys):
    assert main(["compare", *arguments]) == 2
    output = capsys.readouterr()
    assert message in output.err.splitlines()[-1]
    assert not output.out
