import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from libsvm import svmutil
from libsvm_samples import needs_tools, real, rows, write
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_svmlight_file
from sklearn.preprocessing import MinMaxScaler

from svmith.cli.app import main

NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]\d+)?")
CASES = [
    ([-1, 1], ""),
    ([7, 2], "-t 0 -c 3 -w7 2 -h 0"),
    ([3, -1, 7, 0], "-t 1 -d 2 -r 1 -g 0.3 -w-1 2 -w-1 1.5 -m 10"),
    ([3, 1, 2], "-t 3 -g 0.02 -r -0.5"),
    ([0, 1], "-s 1 -n 0.6"),
    ([1], "-s 2 -n 0.3"),
    ([], "-s 3 -p 0.2 -c 2"),
    ([], "-s 3 -t 0"),
    ([], "-s 4 -n 0.4"),
]
# libsvm-official's svm_predict overruns a buffer on nu-SVC with three classes.
PROGRAM_CASES = [([5, 4, 9], "-s 1 -n 0.55 -w4 3"), ([2, 1, 3], "-t 4"), ([], "-s 3 -t 4")]


@pytest.fixture
def ours(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        capsys.readouterr()
        assert main(["libsvm", *line.split()]) == status
        out, err = capsys.readouterr()
        return err if status else out

    return run


def files(labels):
    write("train", *rows(labels))
    write("test", *rows(labels, seed=1))


def precomputed_files(labels):
    (X, y), (T, truth) = rows(labels), rows(labels, seed=1)
    numbers = np.arange(1, len(y) + 1)
    subset = np.random.default_rng(0).permutation(len(y))[:90]
    write("train", np.column_stack([numbers, (X @ X.T + 1) ** 2 / 9])[subset], y[subset], first=0)
    write("test", np.column_stack([numbers, (T @ X.T + 1) ** 2 / 9]), truth, first=0)


def official(model, flags=""):
    y, x = svmutil.svm_read_problem("test")
    labels, _, values = svmutil.svm_predict(y, x, svmutil.svm_load_model(model), f"-q {flags}")
    return np.array(labels), np.array(values)


def official_train(flags, model):
    y, x = svmutil.svm_read_problem("train")
    svmutil.svm_save_model(model, svmutil.svm_train(y, x, f"-q {flags}"))


def assert_same_text(found, expected, **tolerance):
    assert NUMBER.sub("#", found) == NUMBER.sub("#", expected)
    assert_allclose(*(np.array(NUMBER.findall(x), float) for x in (found, expected)), **tolerance)


def without_iterations(text):
    return re.sub(r"(?m)^[.*]+\n|#iter = \d+", "", text)


@pytest.mark.parametrize(("labels", "flags"), CASES)
def test_models_pass_both_ways(ours, labels, flags):
    files(labels)
    ours(f"train -e 1e-7 {flags} train")
    official_train(f"-e 1e-7 {flags}", "theirs")
    (expected, values), (found, our_values) = official("theirs"), official("train.model")
    assert_allclose(our_values, values, atol=2e-4)
    assert_allclose(found, expected, atol=2e-4)
    ours("predict test theirs out")
    assert_allclose(np.loadtxt("out"), expected, atol=1e-9)


@needs_tools
@pytest.mark.parametrize(("labels", "flags"), CASES + PROGRAM_CASES)
def test_files_and_result_lines_match_the_real_programs(ours, labels, flags):
    (precomputed_files if "-t 4" in flags else files)(labels)
    lines = ours(f"train -e 1e-7 {flags} train mine")
    expected = real("train", "-e", "1e-7", *flags.split(), "train", "theirs")
    assert_same_text(*map(without_iterations, (lines, expected)), atol=2e-3)
    assert_same_text(Path("mine").read_text(), Path("theirs").read_text(), atol=2e-3)
    assert_same_text(ours("predict test mine a"), real("predict", "test", "mine", "b"), rtol=1e-5)
    assert_same_text(Path("a").read_text(), Path("b").read_text(), atol=1e-9)


@pytest.mark.parametrize(
    ("labels", "flags"), [([-1, 1], ""), ([0, 1], "-s 1"), ([3, 1, 7, 2], ""), ([1], "-s 2")]
)
def test_probabilities_pass_both_ways_and_votes_stay(ours, labels, flags):
    files(labels)
    ours(f"train -b 1 {flags} train mine")
    official_train(f"-b 1 {flags}", "theirs")
    for model in ("mine", "theirs"):
        ours(f"predict -b 1 test {model} out")
        assert_allclose(np.loadtxt("out", skiprows=1)[:, 1:], official(model, "-b 1")[1], atol=3e-3)
        assert "but disabled" in ours(f"predict test {model} out")
        assert_array_equal(np.loadtxt("out"), official(model)[0])
    assert np.abs(official("mine", "-b 1")[1] - official("theirs", "-b 1")[1]).mean() < 0.06


@needs_tools
@pytest.mark.parametrize(("labels", "flags"), [([3, 1, 7], ""), ([], "-s 3"), ([4], "")])
def test_probability_files_match_the_real_program(ours, labels, flags):
    files(labels)
    ours(f"train -b 1 {flags} train mine")
    if len(labels) != 1:
        expected = real("predict", "-b", 1, "test", "mine", "b")
        assert_same_text(ours("predict -b 1 test mine a"), expected, rtol=0.02)
    real("train", "-b", 1, *flags.split(), "train", "theirs")
    ours("predict -b 1 test theirs a"), real("predict", "-b", 1, "test", "theirs", "b")
    found, expected = (Path(name).read_text().splitlines() for name in "ab")
    for line, other in zip(found, expected, strict=True):
        shares = sorted(map(float, other.split()[1:]))
        if len(shares) < 2 or shares[-1] - shares[-2] > 0.01:  # LIBSVM's coupling is approximate
            assert_same_text(line, other, atol=3e-3)


def test_the_noise_of_a_regressor_is_near_libsvms(ours):
    files([])
    ours("train -s 3 -b 1 train mine"), official_train("-s 3 -b 1", "theirs")
    found, expected = (svmutil.svm_load_model(x).get_svr_probability() for x in ("mine", "theirs"))
    assert found == pytest.approx(expected, rel=0.2)


@pytest.mark.parametrize(
    ("labels", "flags"), [([3, 1, 2], ""), ([1], "-s 2"), ([], "-s 4"), ([0, 1], "-t 4")]
)
def test_leave_one_out_equals_libsvms(ours, labels, flags):
    X, y = rows(labels, count=30)
    kernel = np.column_stack([np.arange(1, 31), X @ X.T + 9])
    write("train", kernel, y, first=0) if "-t 4" in flags else write("train", X, y)
    lines = ours(f"train -q -v 99 -e 1e-6 {flags} train").splitlines()
    expected = svmutil.svm_train(*svmutil.svm_read_problem("train"), f"-q -v 30 -e 1e-6 {flags}")
    assert lines[0].startswith("Cross Validation " + ("Accuracy" if labels else "Mean squared"))
    assert float(NUMBER.findall(lines[0])[0]) == pytest.approx(expected, rel=1e-4)
    assert os.listdir() == ["train"]


def test_one_class_of_labels_gives_a_model_that_libsvm_reads(ours):
    files([4])
    ours("train train")
    assert set(official("train.model")[0]) == {4}
    assert "100% (120/120)" in ours("predict test train.model out")


@pytest.mark.parametrize("flags", ["", "-t 0", "-t 1"])
def test_indices_may_be_far_apart_and_differ_between_files(ours, flags):
    Path("train").write_text("1 0:1 5:2\n-1 3:1 90000000:2\n-1\n+1 5:1.5\n")
    Path("test").write_text("1 4:1 5:2\r\n-1 99000000:0.3\r\n1 0:2\r\n")
    ours(f"train -s 3 -g 0.5 {flags} train"), ours("predict test train.model out")
    assert_allclose(np.loadtxt("out"), official("train.model")[0], atol=1e-12)


@pytest.mark.parametrize(
    ("labels", "flags"), [([3, 1, 2], "-w1 2"), ([], "-s 3"), ([], "-s 4"), ([0, 1], "-s 1")]
)
def test_grid_rates_are_those_of_train(ours, labels, flags):
    files(labels)
    *lines, last = ours(
        f"grid -log2c -1,3,2 -log2g 0,-4,-4 -v 7 -e 1e-6 {flags} train"
    ).splitlines()
    assert len(lines) == 6
    assert re.fullmatch(r"\[local\] -1.0 0.0 (\S+) \(best c=0.5, g=1.0, rate=\1\)", lines[0])
    table = np.array(re.findall(r"c=(\S+) log2g=(\S+) rate=(\S+)", Path("train.out").read_text()))
    c, g, rate = map(float, last.split())
    assert rate == (max if labels else min)(table[:, 2].astype(float))
    for point in [(c, g, rate), (2 ** float(table[1, 0]), 2 ** float(table[1, 1]), table[1, 2])]:
        line = ours(f"train -q -v 7 -e 1e-6 -c {point[0]} -g {point[1]} {flags} train")
        assert float(NUMBER.findall(line)[0]) == pytest.approx(float(point[2]), rel=1e-4)


def test_grid_resumes_and_draws(ours):
    files([0, 1])
    Path("train.out").write_text("log2c=1.0 rate=99.5\n")
    lines = ours("grid -log2g null -log2c 0,2,1 -png a.png -resume train").splitlines()
    assert [line.split()[0] for line in lines] == ["[resumed]", "[local]", "[local]", "2.0"]
    assert len(Path("train.out").read_text().splitlines()) == 3
    ours("grid -log2g 0,1,1 -log2c 0,0,1 -gnuplot /usr/bin/gnuplot -out null train")
    assert {Path(name).read_bytes()[1:4] for name in ("a.png", "train.png")} == {b"PNG"}


def test_scale_matches_a_min_max_scaler(ours):
    files([0, 1])
    ours("scale -l -2 -u 3 -s range train")
    Path("scaled").write_text(ours("scale -r range test"))
    expected = MinMaxScaler((-2, 3)).fit(rows([0, 1])[0]).transform(rows([0, 1], seed=1)[0])
    assert_allclose(load_svmlight_file("scaled")[0].toarray(), expected, atol=1e-5)


CELLS = st.sampled_from([0, 0, 0, 1, 1, -2.5, 0.1, 1e-7, 123456.789])
TABLES = st.lists(st.lists(CELLS, min_size=5, max_size=5), min_size=1, max_size=6).map(np.array)


@needs_tools
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(TABLES, TABLES, st.sampled_from(["", "-l 0", "-l -3 -u 0.75 -y -1 2"]))
def test_scale_prints_the_same_bytes_as_the_real_program(ours, train, test, flags):
    write("train", train[:, 1:], np.append(train[1:, 0], 7)), write("test", test[:, 1:], test[:, 0])
    expected = real("scale", *flags.split(), "-s", "theirs", "train")
    assert ours(f"scale {flags} -s mine train") == expected
    assert Path("mine").read_text() == Path("theirs").read_text()
    if len(train) > 1:
        assert ours("scale -r theirs test") == real("scale", "-r", "mine", "test")


@needs_tools
def test_index_0_is_scaled_as_the_real_program_does(ours):
    Path("train").write_text("1 0:2 1:5 2:1\n-1 0:4 1:7\n1 1:6 2:3\n-1 0:8 2:2\n")
    Path("test").write_text("1 0:3 2:1\n-1 1:7\n1 0:5\n")
    assert ours("scale -s mine train") == real("scale", "-s", "theirs", "train")
    for ranges in ("mine", "theirs"):
        assert ours(f"scale -r {ranges} test") == real("scale", "-r", ranges, "test")
    assert ours("scale -r mine test").startswith("1 0:-0.666667 ")


@pytest.mark.parametrize(
    ("used", "unused"),
    [("", "-n 0 -p -1 -d -1"), ("-s 2", "-c 0"), ("-t 0", "-g -1"), ("-s 3", "-n 7 -w1 -1")],
)
def test_unused_flags_may_be_any_number_and_a_space_may_follow_a_colon(ours, used, unused):
    files([0, 1])
    Path("spaced").write_text(Path("train").read_text().replace(":", ": "))
    ours(f"train {used} train plain"), ours(f"train {unused} {used} spaced odd")
    assert Path("odd").read_text() == Path("plain").read_text()


@pytest.mark.skipif(os.name == "nt", reason="runs a shell script")
def test_shims_run_svmith_and_spare_other_files(ours):
    files([0, 1])
    assert ours("shims bin") == ours("shims bin")
    assert sorted(os.listdir("bin")) == ["svm-predict", "svm-scale", "svm-train"]
    Path("numpy.py").write_text("raise SystemExit(9)")
    assert subprocess.check_output(["bin/svm-scale", "train"], text=True) == ours("scale train")
    Path("bin/svm-train").write_text("the real one")
    assert "not one of svmith's shims" in ours("shims bin", 2)
    assert Path("bin/svm-train").read_text() == "the real one"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train -c 0 train", "-c needs a number above 0, not '0'"),
        ("train -n 0 -s 1 train", "-n needs a number above 0"),
        ("train -n none train", "-n needs a number above 0"),
        ("train -s 5 train", "-s needs 0, 1, 2, 3 or 4"),
        ("train -z 1 train", "-z is unknown"),
        ("train train -g", "-g needs a number"),
        ("train train train", "it is an input"),
        ("train absent", "no file 'absent'"),
        ("train -t 4 train", "Line 1 of 'train' does not start with its row's number"),
        ("train values", "give -s 3"),
        ("train words", "Line 2 of 'words' does not start with a number"),
        ("train gaps", "Line 3 of 'gaps' holds NaN"),
        ("train unsorted", "Line 2 of 'unsorted'"),
        ("predict test model", "DATA MODEL OUTPUT"),
        ("predict model test out", "'test' is not a LIBSVM model"),
        ("predict -b 1 test model out", "Train it with -b 1"),
        ("scale -l 1 train", "must rise"),
        ("scale -r test train", "not a range file"),
        ("scale -r a -s b train", "exclude each other"),
        ("grid -log2c 1,5,-1 train", "begin,end,step"),
        ("grid -log2c 1,5,0 train", "begin,end,step"),
        ("grid -c 4 train", "add -log2c null"),
        ("grid -resume test train", "Line 1 of 'test'"),
        ("easy train", "Choose from train"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(ours, line, message):
    files([0, 1])
    official_train("", "model")
    Path("values").write_text("0.5 1:1\n1.5 1:2\n")
    Path("words").write_text("1 1:1\nyes 1:2\n")
    Path("gaps").write_text("1 1:1\n0\n0 1:nan\n")
    Path("unsorted").write_text("1 1:1\n0 2:1 1:1\n")
    before = sorted(os.listdir())
    assert message in ours(line, 2)
    assert sorted(os.listdir()) == before
