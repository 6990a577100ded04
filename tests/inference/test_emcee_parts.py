"""The proposal, the autocorrelation time and the checkpoint file, without a model."""

import tracemalloc

import emcee
import numpy as np
import pytest
from scipy import signal, stats

from sfpymc import InputError
from sfpymc.inference import read_checkpoint
from sfpymc.inference.diagnostics import autocorrelation_times
from sfpymc.inference.ensemble.checkpoint import ChainFile, Checkpoint
from sfpymc.inference.ensemble.moves import LearnedProposal


def curved(rng, count):
    """A gamma, a normal that curves about it, and a heavy tail."""
    a = rng.gamma(3.0, size=count)
    return np.column_stack([a, rng.normal(0.3 * a**2), rng.standard_t(4, count)])


def curved_logp(x):
    a, b, c = x.T
    return stats.gamma.logpdf(a, 3) + stats.norm.logpdf(b - 0.3 * a**2) + stats.t.logpdf(c, 4)


@pytest.mark.parametrize(("scale", "shift"), [(1.0, 0.0), (0.7, 0.8), (2.0, -1.0)])
def test_the_learned_proposal_keeps_the_posterior_even_if_it_learned_another(scale, shift):
    rng = np.random.default_rng(0)
    proposal = LearnedProposal(curved(rng, 2000) * scale + shift)
    start, random = curved(rng, 20_000), np.random.RandomState(0)
    x = start.copy()
    for _ in range(15):
        proposed, factor = proposal(x, random)
        accepted = np.log(rng.random(len(x))) < curved_logp(proposed) - curved_logp(x) + factor
        x[accepted] = proposed[accepted]
    assert (x != start).any(axis=1).mean() > 0.8
    a, b, c = x.T
    for values, law in ((a, stats.gamma(3)), (b - 0.3 * a**2, stats.norm()), (c, stats.t(4))):
        assert stats.kstest(values, law.cdf).pvalue > 1e-3


def autoregressive(rho, shape):
    noise = np.random.default_rng(1).standard_normal((shape[0] + 500, *shape[1:]))
    return signal.lfilter([1], [1, -rho], noise, axis=0)[500:]


@pytest.mark.parametrize(("rho", "steps"), [(0.0, 500), (0.8, 2000), (0.96, 12_000)])
def test_the_autocorrelation_time_of_an_autoregressive_chain(rho, steps):
    chain = autoregressive(rho, (steps, 64, 2))
    times = autocorrelation_times(chain)
    np.testing.assert_allclose(times, (1 + rho) / (1 - rho), rtol=0.1)
    np.testing.assert_allclose(times, emcee.autocorr.integrated_time(chain), rtol=0.1)


def test_walkers_that_stay_apart_or_never_move_do_not_pass_for_mixed():
    chain = autoregressive(0.0, (1000, 32, 3))
    chain[:, :16, 0] += 3
    chain[:, 0, 1] = 6.0
    chain[:, :, 2] = 1.0
    assert (autocorrelation_times(chain) > 1000 / 50).all()


@pytest.fixture
def states(tmp_path):
    states = np.random.default_rng(0).random((5, 2, 3))
    about = {"run": {"seed": 7}, "coordinates": ["a", "b"]}
    chain = ChainFile.create(tmp_path / "checkpoint.bin", about, start=states[0])
    for state in states:
        chain.append(state)
    chain.close()
    return states


def test_a_checkpoint_cut_at_any_byte_gives_whole_steps_and_goes_on(tmp_path, states):
    path = tmp_path / "checkpoint.bin"
    whole, record = path.read_bytes(), states[0].nbytes + 8
    for lost in range(3 * record):
        path.write_bytes(whole[: len(whole) - lost])
        left = 5 + -lost // record
        np.testing.assert_array_equal(read_checkpoint(tmp_path)["lp"], states[:left, :, -1].T)
        with Checkpoint.claim(path, None, resume=True, overwrite=False) as place:
            assert (place.seed, place.saved.steps) == (7, left)
            for state in states[left:]:
                place.saved.append(state)
        assert path.read_bytes() == whole


def test_steps_that_never_reached_the_disk_are_not_read(tmp_path, states):
    path = tmp_path / "checkpoint.bin"
    path.write_bytes(path.read_bytes()[:-70] + bytes(300))
    assert read_checkpoint(path).sizes == {"chain": 2, "draw": 3, "coordinate": 2}


@pytest.mark.parametrize("kept", [0, 10, 18, 200])
def test_a_damaged_header_is_refused(tmp_path, states, kept):
    path = tmp_path / "checkpoint.bin"
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(InputError, match="damaged, or not a checkpoint"):
        read_checkpoint(path)


def test_a_chain_is_written_and_diagnosed_in_less_memory_than_it_fills(tmp_path, monkeypatch):
    monkeypatch.setattr("sfpymc.inference.diagnostics._BLOCK", 20_000)
    rng = np.random.default_rng(0)
    tracemalloc.start()
    chain = ChainFile.create(tmp_path / "chain", {}, start=np.zeros((1720, 27)))
    for _ in range(100):
        chain.append(rng.random((1720, 27)))
    times = autocorrelation_times(chain.states)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < chain.states.nbytes / 10
    np.testing.assert_allclose(times, 1.0, atol=0.1)
    chain.close()
