from hypothesis import given
from hypothesis import strategies as st

from framework.model.resources import Ports


@given(st.lists(st.integers(0, 25)), st.integers(0, 25))
def test_ranges_behave_as_a_set_of_numbers(taken, skipped):
    ports = Ports(((2, 9), (12, 12), (15, 22))).without(taken)
    expected = sorted({*range(2, 10), 12, *range(15, 23)} - set(taken))
    assert list(ports) == [port for port in range(26) if port in ports] == expected
    assert (len(ports), bool(ports)) == (len(expected), bool(expected))
    assert list(ports.after(skipped)) == expected[skipped:]
