import html
import json
import re
import shutil
import string
import subprocess

import pytest
from command import FIXED, output, plants, written

import svmith

ODD = ("<img src=x onerror=alert(1)>", "$x^{$ & 猫", "_بطريق")
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")


def page(folder, *arguments):
    text = output(*arguments, "--report", folder / "page.html")
    return (folder / "page.html").read_text(encoding="utf-8"), text


def titles(source):
    return re.findall(r"<h3>(.*?)</h3>", source)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    written(plants(labels=ODD).rename(columns={"height": "</svg><script>"}), folder / "odd.csv")
    return folder


@pytest.fixture(scope="module")
def pages(folder):
    data, model = folder / "odd.csv", folder / "m"
    return {
        "fit": page(folder, "fit", data, "-o", model, "--kernel", "rbf", "--json"),
        "evaluate": page(folder, "evaluate", model, data),
        "check": page(folder, "check", data),
        "compare": page(folder, "compare", data, "--normalization", "none,unit", "--folds", 3),
    }


def test_each_page_is_offline_and_keeps_users_text_as_text(pages):
    for command, (source, _) in pages.items():
        assert not re.search(r"<(script|img|link|iframe)\b", source)
        assert not re.search(r'(href|src)="(?!#|data:)|url\((?!#)', source)
        assert source.index('class="verdict') < source.index("<svg")
        assert f"<pre>svmith {command} " in source
        assert len(ids := re.findall(r' id="([^"]+)"', source)) == len(set(ids))


def test_the_fit_page_shows_the_result_and_its_evidence(pages):
    source, text = pages["fit"]
    assert f"Held-out accuracy: {json.loads(text)['cv_score']:.1%}" in source
    wanted = {"Confusion matrix", "ROC curve", "Calibration", "Column importance", "C and gamma"}
    assert wanted | {"The rows in two dimensions", "Score against model size"} <= set(
        titles(source)
    )
    drawn = [html.unescape(text) for text in re.findall(r"<text[^>]*>(.*?)</text>", source)]
    assert ODD[1] in drawn
    assert drawn.index("</svg><script>") < drawn.index("noise")  # the more important comes first


def test_a_regression_gets_residuals(tmp_path):
    data, model = written(plants(), tmp_path / "a.csv"), tmp_path / "m"
    for arguments in (("fit", data, "--target", 2, "-o", model, *FIXED), ("evaluate", model, data)):
        assert {"Predictions", "Residuals"} <= set(titles(page(tmp_path, *arguments)[0]))


def test_a_notebook_shows_the_summary_once_the_model_is_fitted(pages, folder):
    assert "Held-out" not in svmith.AutoSVC()._repr_mimebundle_()["text/html"]
    model = svmith.load(folder / "m")
    shown = model._repr_mimebundle_()["text/html"]
    assert shown == model._repr_html_()
    assert f"{model.cv_score_:.1%}" in shown
    assert "&lt;/svg&gt;&lt;script&gt;" in shown


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_in_a_browser_pages_fit_wide_and_narrow_screens(pages, tmp_path):
    data = written(plants(260, labels=list(string.ascii_uppercase)), tmp_path / "letters.csv")
    letters = page(tmp_path, "fit", data, "-o", tmp_path / "m", *FIXED)[0]
    sources = [letters, *(source for source, _ in pages.values())]
    frames = "".join(
        f'<iframe width="{width}" srcdoc="{html.escape(source)}"></iframe>'
        for source in sources
        for width in (360, 1200)
    )
    measure = """onload = () => document.body.textContent = JSON.stringify(
        [...document.querySelectorAll("iframe")].map(({contentDocument: page}) => ({
            overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
            injected: page.querySelectorAll("script, img").length,
            narrowest: Math.min(...[...page.querySelectorAll("svg")].map(x => x.clientWidth)),
        })))"""
    host = tmp_path / "host.html"
    host.write_text(f"<meta charset=utf-8><script>{measure}</script>{frames}", encoding="utf-8")
    flags = "--headless --no-sandbox --disable-gpu --disable-background-networking --dump-dom"
    command = [BROWSER, *flags.split(), f"--user-data-dir={tmp_path / 'profile'}", host.as_uri()]
    dom = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600).stdout
    results = json.loads(re.search(r"<body>(.*)</body>", dom)[1])
    assert len(results) == 2 * len(sources)
    for result in results:
        assert (result["overflow"], result["injected"]) == (0, 0)
        assert result["narrowest"] > 280
