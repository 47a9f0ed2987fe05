"""The LaTeX table, set by pdflatex in a two-column paper."""

import dataclasses
import re
import shutil
import subprocess

import pytest
from msgspec.structs import replace

import refeval
from refeval.benchmarks import BENCHMARKS
from refeval.core.records import Score
from refeval.reports.main_table import main_table
from refeval.reports.methods import methods_latex
from refeval.reports.table_latex import latex_table
from support.foreign_text import FOREIGN
from support.kept import keep_run, right_when
from support.needs import need

# ACL's type size and text width, the largest and the narrowest that are common. CVPR has 10pt and 496pt.
PAPER = r"""
\documentclass[11pt,twocolumn]{article}
\usepackage{booktabs}
\setlength{\textwidth}{455pt}
\begin{document}
Text. \InputIfFileExists{methods}{}{}
\begin{table*}\centering\input{table}\caption{Results.}\end{table*}
\end{document}
"""


@pytest.fixture
def typeset(tmp_path):
    """Gives the page's text. An error or an overfull box fails the test."""
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and pdftotext")

    def run(latex, methods=""):
        (tmp_path / "methods.tex").write_text(methods)
        (tmp_path / "table.tex").write_text(latex)
        (tmp_path / "paper.tex").write_text(PAPER)
        done = subprocess.run(
            ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "-no-shell-escape", "paper.tex"],
            cwd=tmp_path,
            capture_output=True,
            check=False,
        )
        log = done.stdout.decode(errors="replace")
        assert done.returncode == 0, log
        assert not re.findall("Overfull.*|.*too large.*", log)
        return subprocess.check_output(["pdftotext", "-raw", tmp_path / "paper.pdf", "-"], text=True)

    return run


def test_four_models_on_eight_splits_fit_the_full_width(paper, typeset):
    latex = refeval.table(format="tex")
    assert latex.count(r"\begin{tabular}") == 1
    assert r"\multicolumn{3}{c}{RefCOCO+}" in latex
    assert r"\textbf{" in latex
    assert r"\dagger" in latex
    row = typeset(latex).partition("InternVL3.5-8B")[2].partition("Qwen")[0]
    values = refeval.table("InternVL3.5-8B").iloc[0, 1:10]
    assert re.findall(r"\d+\.\d", row) == [f"{value:.1f}" for value in values]


@pytest.mark.parametrize(
    "options",
    [
        {"intervals": True, "published": ["Qwen2.5-VL-72B", "Florence-2-L-tuned"]},
        {"metric": ["ACC@0.5", "ACC@0.9", "IoU"]},
    ],
    ids=["intervals and published rows", "27 columns"],
)
def test_larger_tables_fit_too(paper, typeset, options):
    assert "Avg." in typeset(refeval.table(format="tex", **options))


def test_long_and_foreign_names_are_set_as_text(forty, typeset):
    for name in (*FOREIGN, "[1pt]*", "WM" * 60):
        keep_run(name, forty(), right_when(lambda position: position < 9))
    page = typeset(refeval.table(format="tex"))
    assert "input{other}" in page
    assert "[1pt]*" in page


def test_the_check_notices_a_table_that_is_too_wide(typeset):
    with pytest.raises(AssertionError, match="Overfull"):
        typeset(r"\begin{tabular}{l}\rule{460pt}{1pt}\end{tabular}")


LONG_NAMES = [f"Qwen2.5-VL-7B-Instruct-GRPO-checkpoint-{500 * n}" for n in range(12)]
WITH_LAYOUT = [benchmark for benchmark in BENCHMARKS.working() if benchmark.paper_columns]


def as_run_on(run, benchmark, name, value, sd):
    """With this score in each of the benchmark's columns."""
    places = dict.fromkeys((c.group, c.metric or run.result.headline) for c in benchmark.paper_columns)
    ends = {"ci_low": value - 0.1, "ci_high": value}
    scores = [Score(group=group, metric=metric, value=value, n=9, sd=sd, **ends) for group, metric in places]
    where = {"partition": benchmark.papers_partition, "split": benchmark.split_names[-1]}
    data = replace(run.result.data, benchmark=benchmark.name, label=benchmark.name, **where)
    return dataclasses.replace(run, result=replace(run.result, model=name, data=data, scores=scores))


@pytest.mark.parametrize(
    ("names", "best", "sd", "intervals"),
    [
        (["base", "ours"], 0.888, None, False),
        (LONG_NAMES, 1, None, False),
        (LONG_NAMES[:2], 0.888, 0.012, True),
    ],
    ids=["2 models", "12 long names and full marks", "deviations and intervals"],
)
def test_each_paper_layout_is_one_tabular_that_fits(forty, typeset, names, best, sd, intervals):
    run, tables = keep_run("ours", forty(), right_when(bool)), []
    for benchmark in WITH_LAYOUT:
        runs = [as_run_on(run, benchmark, name, best - n / 50, sd) for n, name in enumerate(names)]
        tables.append(latex_table(main_table(runs, tested=False, layout="paper"), intervals=intervals))
        assert tables[-1].count(r"\begin{tabular}") == 1, benchmark.name
    page = typeset(r"\end{table*}\clearpage\begin{table*}".join(tables))
    assert "Development Creative CAD" in page


def test_the_methods_are_set_whole_in_a_column(forty, typeset):
    for name in (*FOREIGN, *LONG_NAMES[:2], "WM" * 60):
        keep_run(name, forty(), right_when(bool))
    prompt = methods_latex('“{"bbox_2d": [x]} --- `é` 打开 ~^<>”')
    page = " ".join(typeset("", refeval.methods(format="tex") + prompt).split())
    assert "Intervals are 95% intervals" in page
    assert "input{other}" in page
    assert "[U+6253]" in page
