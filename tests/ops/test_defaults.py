"""`defaults` sets the precision for a block of code. The ladder's tests cover its `kernel`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import tilewise as tw

TERMS = [2.0**53, 1, 2.0**-100]
EXACT, ROUNDED = 2**53 + 2, 2**53


def test_it_holds_inside_the_block_only():
    with tw.defaults(precision="exact"):
        assert tw.sum(TERMS) == EXACT
        assert tw.sum(TERMS, precision="full") == ROUNDED
        assert tw.matmul(TERMS, [1.0] * len(TERMS)) == EXACT
    assert tw.sum(TERMS) == ROUNDED


def test_blocks_nest_and_survive_an_exception():
    with tw.defaults(precision="exact"):
        with tw.defaults():
            assert tw.sum(TERMS) == EXACT
        with pytest.raises(KeyError), tw.defaults(precision="full"):
            raise KeyError
        assert tw.sum(TERMS) == EXACT


def test_other_threads_keep_theirs():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        with tw.defaults(precision="exact"):
            assert pool.submit(tw.sum, TERMS).result() == ROUNDED


@pytest.mark.parametrize("argument", ["precision", "kernel"])
def test_an_unknown_name_is_refused_at_once(argument):
    with pytest.raises(ValueError, match="best"), tw.defaults(**{argument: "best"}):
        pass
