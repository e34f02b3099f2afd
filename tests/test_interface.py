"""What holds for the library as a whole: its public names, and the order of its folders."""

import doctest
import inspect
import re
import runpy

import numpy as np
import pandas as pd
import pytest

import blockmiss as bm
from blockmiss.formats.project_root import PROJECT_ROOT
from blockmiss.numerics.digests import LIBRARY_DIRECTORY

TOP_TO_BOTTOM = [
    *("__init__", "__main__", "warm_up", "cli", "commands", "api", "pipeline", "report"),
    *("studies", "analysis", "synthesis", "imputation", "families", "data", "formats", "numerics"),
    *("options", "errors"),
]


def test_a_folder_uses_only_those_below_it():
    for path in LIBRARY_DIRECTORY.rglob("*.py"):
        own = TOP_TO_BOTTOM.index(path.relative_to(LIBRARY_DIRECTORY).parts[0].removesuffix(".py"))
        for used in re.findall(r"(?:from|import) blockmiss\.(\w+)", path.read_text()):
            assert TOP_TO_BOTTOM.index(used) >= own, f"{path.name} uses {used}"


@pytest.fixture
def frame():
    rng = np.random.default_rng(0)
    age, noise = rng.normal(50, 10, 200), rng.normal(size=(3, 200))
    bmi = 20 + 0.1 * age + 3 * noise[0]
    table = pd.DataFrame({"age": age, "sex": rng.choice(["f", "m"], 200), "bmi": bmi})
    table = table.assign(waist=3 * bmi + 5 * noise[1], sbp=80 + 0.5 * age + bmi + 9 * noise[2])
    table.loc[rng.random(200) < 0.3, ["bmi", "waist"]] = np.nan
    return table


def test_signatures_can_be_read_though_their_types_are_imported_late():
    assert "seed" in inspect.signature(bm.Model.generate).parameters
    assert "margins" in inspect.signature(bm.Twin).parameters
    assert "mechanism" in inspect.signature(bm.Twin.masked).parameters


@pytest.mark.parametrize("name", bm.__all__)
def test_each_public_name_documents_its_parameters_and_has_an_example_that_runs(
    name, frame, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    public = getattr(bm, name)
    text = inspect.getdoc(public)
    if inspect.isfunction(public) or name == "Imputer":
        parameters = inspect.signature(public).parameters
        assert [each for each in parameters if f"{each}: " not in text] == []
        assert "Returns:" in text or name == "Imputer"
    example = doctest.DocTestParser().get_doctest(text, {"bm": bm, "frame": frame}, name, "", 0)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: bm.fit_model(t, bm.find_blocks(t), generator="papr"), "generator must be"),
        (lambda t: bm.fit_model(t, bm.find_blocks(t), min_subject=5), "mean 'min_subjects'"),
        (lambda t: bm.find_blocks(t, clusters="many"), "clusters must be"),
        (lambda t: bm.impute(t, "iterative", selection="best"), "one of correlation"),
        (lambda t: bm.impute(t, "mean", k=3), "no option 'k'"),
        (lambda t: bm.impute(t, "softimpute", rank=5), "at most 1"),
        (lambda t: bm.impute(t, seed="one"), "seed must be"),
        (lambda t: bm.Imputer("gausian").fit(t), "no method 'gausian'"),
        (lambda t: bm.multiply_impute(t, criterion="aic"), "criterion must be"),
        (lambda t: bm.multiply_impute(t, m=0), "m must be"),
    ],
)
def test_a_wrong_name_or_value_is_an_input_error(frame, call, message):
    with pytest.raises(bm.InputError, match=message):
        call(frame)


def test_the_reference_is_that_of_todays_docstrings():
    made = runpy.run_path(PROJECT_ROOT / "docs/make_api.py")["render_reference"]()
    assert made == (PROJECT_ROOT / "docs/api.md").read_text("utf-8"), "run docs/make_api.py"


def test_every_link_in_the_manual_leads_somewhere():
    pages = [
        *PROJECT_ROOT.glob("*.md"),
        *PROJECT_ROOT.glob("docs/*.md"),
        *PROJECT_ROOT.glob("config/**/*.md"),
    ]
    for page in [*pages, PROJECT_ROOT / "results/published/README.md"]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / (file or page.name)
            assert target.exists(), f"{page.name} links to {file}"
            if anchor:
                titles = re.findall(r"(?m)^#+ (.*)", target.read_text("utf-8"))
                slugs = [
                    re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles
                ]
                assert anchor in slugs, f"{page.name} links to {file}#{anchor}"
