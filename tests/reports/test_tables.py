import pytest

from idadv.reports.tables import points


@pytest.mark.parametrize(
    ("change", "interval", "shown"),
    [
        (0.177, (0.155, 0.2001), "+18 (+16 to +20)"),
        (-0.079, (-0.154, -0.0046), "-8 (-15 to -0.5)"),
        (0.02, (0.0003, 0.04), "+2 (+0.03 to +4)"),
        (-0.00003, (-0.09, 0.09), "+0 (-9 to +9)"),
        (0.0, (-1e-17, 0.0), "+0 (+0 to +0)"),
    ],
)
def test_an_interval_shows_which_side_of_zero_it_ends_on(change, interval, shown):
    assert points(change, interval) == shown
