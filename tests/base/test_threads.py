"""Library calls from several threads, beside a caller who uses the same libraries."""

import decimal
import sys
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest
from certificate_kinds import KINDS, build
from flint import ctx
from threadpoolctl import threadpool_info, threadpool_limits

import certify
from certify.base.workers import one_blas_thread
from certify.bounds import Cap, sharp, theorem
from certify.rates import binomial


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


@pytest.fixture
def eager_switching():
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(before)


@pytest.mark.usefixtures("eager_switching")
def test_calls_from_four_threads_give_what_one_gives():
    certificate = build("declared").certificate

    def work(step):
        cap = Cap(1, 200 + step)
        return (
            binomial.rate_lower.__wrapped__(90 + step, 200, binomial.Fraction(1, 20)),
            theorem.recall_lower(cap, 10, 1, 0.25, 0.05),
            sharp.retention_lower(cap, 0.25, 0),
            certify.verify(certificate).authentic,
        )

    alone = list(map(work, range(40)))
    with ctx.workprec(20), mpmath.workprec(30), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(40))) == alone
        assert (ctx.prec, mpmath.mp.prec) == (20, 30)
    assert all(authentic for *_, authentic in alone)


@pytest.mark.parametrize("kind", ["declared", "fitted", "monitor", "error patch"])
def test_the_callers_precisions_change_no_certificate(kind):
    """Whatever is computed outside `precision` would also depend on the other threads."""
    model, options = KINDS[kind]()
    expected = certify.check(model, episodes=50, **options)
    binomial.rate_lower.cache_clear()
    with ctx.workprec(2), mpmath.workprec(2):
        found = certify.check(model, episodes=50, **options)
    with decimal.localcontext(prec=2):
        shown = str(found)
    assert (found.to_dict(), shown) == (expected.to_dict(), str(expected))


def test_the_blas_limit_comes_back_when_calls_overlap():
    with threadpool_limits(2):
        before = blas_threads()
        first, second = one_blas_thread(), one_blas_thread()
        first.__enter__()
        second.__enter__()
        first.__exit__(None, None, None)
        assert blas_threads() <= {1}
        second.__exit__(None, None, None)
        assert blas_threads() == before
