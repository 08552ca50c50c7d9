import pytest

from plugat_trainer.data.traffic import as_traffic

HARMS = [-7.0] * 800 + [-1.0] * 200


@pytest.mark.parametrize(("harmful", "borderline"), [(0, 200), (10, 200), (200, 20), (1000, 4)])
def test_borderline_rows_are_thinned_by_as_much_as_harmful_ones_exceed_their_share(harmful, borderline):
    kept = as_traffic(HARMS, HARMS, harmful=harmful)

    assert (kept.count(-7), kept.count(-1)) == (800, borderline)
