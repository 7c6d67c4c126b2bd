from xml.etree import ElementTree

import pytest

from nnseg.reports.charts import as_picture, chart


@pytest.mark.parametrize(("top", "tick"), [(1e6, "10,000"), (1_900, "1,000")])
def test_a_log_axis_shows_numbers_and_a_dollar_sign_stays_one(top, tick):
    with chart() as figure:
        figure.add_subplot(yscale="log", title="$5 or $6").plot([900, top])
        svg = ElementTree.fromstring(as_picture(figure, "").content)
    texts = [each.text for each in svg.findall(".//{*}text")]
    assert tick in texts and [text for text in texts if "$" in text] == ["$5 or $6"]
