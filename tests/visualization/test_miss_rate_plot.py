from xml.etree import ElementTree

import matplotlib
import pytest

from mmxconn.errors import InputError
from mmxconn.evaluation.protocols import CITYPERSONS, PLAIN
from mmxconn.evaluation.scoring import score
from mmxconn.visualization.miss_rate_plot import MAX_CURVES, plot_miss_rates, save_miss_rate_plot
from tests.evaluation.scenes import FAR_AWAY, PERSON, detections_of, ground_truth_of, random_scene

GROUND_TRUTH = ground_truth_of([PERSON, FAR_AWAY], image_count=10)


def legend_of(axes):
    return [text.get_text() for text in axes.get_legend().get_texts()]


def test_log_log_panels_with_the_best_detector_first():
    found = {"none": [], "both": [PERSON, FAR_AWAY], "one": [PERSON]}
    figure = plot_miss_rates(
        {name: score(GROUND_TRUTH, detections_of(own), CITYPERSONS) for name, own in found.items()}
    )
    assert [axes.get_title().split()[0] for axes in figure.axes] == ["Reasonable", "All"]
    for axes in figure.axes:
        assert (axes.get_xscale(), axes.get_yscale()) == ("log", "log")
        assert legend_of(axes) == ["0.00% both", "50.00% one", "100.00% none"]


def test_the_curve_steps_down_at_each_hit():
    detections = detections_of([[0, 0, 9, 9], PERSON, [0, 0, 9, 9]])
    (line,) = plot_miss_rates({"a": score(GROUND_TRUTH, detections, PLAIN)}).axes[0].lines
    assert line.get_xydata().tolist() == [[0.001, 1], [0.1, 0.5], [1, 0.5]]


def test_many_classes_show_the_best_and_say_so():
    scene = random_scene(0, image_count=40, class_names=[f"class {i}" for i in range(25)])
    (axes,) = plot_miss_rates({"model": score(*scene, PLAIN)}).axes
    assert len(legend_of(axes)) == MAX_CURVES
    assert axes.get_legend().get_title().get_text() == "best 20 of 25"


def test_names_stay_text(tmp_path):
    names = ["_hidden", r"$\broken{$", "<b>&"]
    subsets = PLAIN.resolve_subsets({"name": r"$\x$"})
    results = {name: score(GROUND_TRUTH, detections_of([]), PLAIN, subsets) for name in names}
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        save_miss_rate_plot(results, tmp_path / "new/plot.svg")
    texts = list(ElementTree.parse(tmp_path / "new/plot.svg").getroot().itertext())
    assert {f"100.00% {name}" for name in names} <= set(texts)
    assert any(text.startswith(r"$\x$") for text in texts)


def test_an_unknown_format_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"plot\.docx: .*\.png"):
        save_miss_rate_plot({}, tmp_path / "plot.docx")
