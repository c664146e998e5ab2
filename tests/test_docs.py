"""The examples of the manual and the docstrings do what they say, and links lead somewhere."""

import doctest
import importlib
import re
import shlex
import shutil
from pathlib import Path

import pytest
from command import output

import svmith

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
RESULTS = sorted((ROOT / "benchmarks" / "results").glob("*.md"))
PACKAGE = Path(svmith.__file__).parent
MODULES_WITH_EXAMPLES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if re.search(r"^ *>>> ", path.read_text(encoding="utf-8"), re.M)
]


def examples(page, language="python"):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(examples, PAGES)), ids=lambda page: page.name)
@pytest.mark.usefixtures("in_a_clone")
def test_examples_run_in_order(page, capsys):
    """An example's whole-line comments are all that it prints. In them, `...` is any text."""
    names = {"__name__": "__main__"}
    for example in examples(page):
        exec(compile(example, page.name, "exec"), names)
        stated = "".join(re.findall(r"^ *# (.*\n)", example, re.M))
        printed = capsys.readouterr().out
        flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
        assert doctest.OutputChecker().check_output(stated, printed, flags), printed
        written = re.findall(r'\.(?:save|export|savefig)\(.*"(\w+\.\w+)"', example)
        assert all(Path(name).stat().st_size for name in written)
        assert stated or written or "assert " in example, "The example shows no result."


@pytest.mark.parametrize("module", MODULES_WITH_EXAMPLES)
@pytest.mark.usefixtures("in_a_clone")
def test_docstring_examples_print_what_they_show(module):
    failed, attempted = doctest.testmod(importlib.import_module(module), verbose=False)
    assert attempted > 0
    assert failed == 0


@pytest.mark.slow
@pytest.mark.usefixtures("in_a_clone")
def test_commands_run_in_order():
    for name in ("command.md", "analysis.md"):
        for line in "".join(examples(ROOT / "docs" / name, "sh")).splitlines():
            program, *arguments = shlex.split(line, comments=True)
            assert program == "svmith"
            printed = output(*arguments)
            written = re.findall(r"(?:-o|--report) (\S+)", line)
            assert printed or written
            assert all(Path(name).stat().st_size for name in written)


def test_the_api_page_has_every_public_name():
    page = (ROOT / "docs" / "api.md").read_text(encoding="utf-8")
    assert set(svmith.__all__) <= set(re.findall(r"`(\w+)", page))


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*\]\(docs/(.*)\)", PAGES[0].read_text(encoding="utf-8"), re.M)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + RESULTS, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_to_files_and_headings(page):
    for link in re.findall(r"\]\((?!https?:)([^)]+)", page.read_text(encoding="utf-8")):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link
