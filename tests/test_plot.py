import io

import numpy as np
import pytest

import gpuauc

pytest.importorskip("matplotlib")

from matplotlib.figure import Figure

from gpuauc import plot

Y, S = [0, 1, 0, 1], [0.1, 0.4, 0.6, 0.9]
SUMMARIES = {
    plot.roc: "AUC 0.7500",
    plot.precision_recall: "AP 0.8333",
    plot.det: "EER 0.5000",
    plot.calibration: "Brier 0.1850",
}


@pytest.fixture
def ax():
    return Figure().add_subplot()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("draw", SUMMARIES, ids=lambda draw: draw.__name__)
def test_models_share_the_axes_and_one_reference_line(draw, ax, to_device, device):
    evaluation = gpuauc.evaluate(to_device(Y), to_device(S), device=device)
    assert draw({"a": evaluation, "b": evaluation}, ax) is ax
    draw(evaluation, ax=ax)
    summary = SUMMARIES[draw]
    assert legend(ax)[:3] == [f"a ({summary})", f"b ({summary})", summary]
    assert len(ax.get_lines()) == 4
    ax.figure.savefig(io.BytesIO())


def test_the_drawn_curves_enclose_their_areas(ax):
    evaluation = gpuauc.evaluate(Y, S, sample_weight=[1, 3, 1, 1])
    fpr, tpr = plot.roc(evaluation, ax).get_lines()[0].get_data()
    assert np.trapezoid(tpr, fpr) == pytest.approx(5 / 8)
    ax.clear()
    curve, prevalence = plot.precision_recall(evaluation, ax).get_lines()
    recall, precision = curve.get_path().vertices.T
    assert -np.trapezoid(precision, recall) == pytest.approx(17 / 20)
    assert prevalence.get_ydata() == pytest.approx([4 / 6, 4 / 6])


def test_a_long_curve_is_thinned_but_keeps_its_low_end(ax):
    rng = np.random.default_rng(0)
    y = np.arange(400_000) % 2
    s = y + rng.normal(size=len(y))
    fpr, tpr = plot.roc(gpuauc.evaluate(y, s), ax, log_fpr=True).get_lines()[0].get_data()
    assert len(fpr) < 5000
    assert (ax.get_xscale(), ax.get_xlim()) == ("log", (1 / 200_000, 1))
    negatives = np.sort(s[y == 0])[::-1]
    for false_positives in (1, 10, 1000, 100_000):
        drawn = np.interp((false_positives + 0.5) / 200_000, fpr, tpr)
        assert drawn == pytest.approx(np.mean(s[y == 1] > negatives[false_positives]), rel=0.05)


def test_a_tie_follows_the_chance_line_on_a_log_axis(ax):
    fpr, tpr = plot.roc(gpuauc.evaluate(Y, [1] * 4), ax, log_fpr=True).get_lines()[0].get_data()
    assert np.count_nonzero(fpr > ax.get_xlim()[0]) > 100
    assert tpr == pytest.approx(fpr)


def test_names_are_drawn_as_text(ax):
    matplotlib = pytest.importorskip("matplotlib")
    names = [r"$\notacommand$", "$5 or $6", "_private"]
    plot.roc(dict.fromkeys(names, gpuauc.evaluate(Y, S)), ax)
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    assert all(f"{name} (AUC 0.7500)" in svg.getvalue() for name in names)


@pytest.mark.parametrize("wrong", [Y, {}, {"a": Y}])
def test_only_evaluations_are_drawn(wrong, ax):
    with pytest.raises(TypeError, match="evaluate"):
        plot.roc(wrong, ax)


def test_a_second_call_keeps_a_logarithmic_axis():
    ax = plot.roc(gpuauc.evaluate([0, 1, 0, 1], [1, 2, 3, 4]), log_fpr=True)
    plot.roc(gpuauc.evaluate([0, 1, 0, 1], [1, 3, 2, 4]), ax)
    (chance,) = (line for line in ax.get_lines() if line.get_label() == "Chance")
    assert (ax.get_xscale(), chance.get_xdata().min()) == ("log", ax.get_xlim()[0])


@pytest.mark.parametrize("label", [0, 1])
def test_det_of_one_class_is_empty(label):
    with pytest.warns(gpuauc.UndefinedMetricWarning):
        ax = plot.det(gpuauc.evaluate([label] * 2, [1, 2]))
    ax.figure.canvas.draw()
    assert len(ax.get_lines()[0].get_xdata()) == 0
