"""emcee in one process, and signals to either sampler, on a small synthetic survey."""

import itertools
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import arviz_stats
import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

import sfpymc as sf
from sfpymc.catalog import Measurements
from sfpymc.cli import app
from sfpymc.inference import Emcee, FlatModel, Quadrature, read_checkpoint, signals
from sfpymc.inference.ensemble.checkpoint import Checkpoint

pytestmark = pytest.mark.filterwarnings("ignore::sfpymc.inference.ConvergenceWarning")

CATALOG = sf.synthetic_survey(100).with_variables(["SFR"])
SPEC = sf.ModelSpec(outliers=False)


def run(catalog=CATALOG, spec=SPEC, **settings):
    return sf.fit(catalog, spec, **{"sampler": "emcee", "seed": 1, "threads": 1} | settings)


def assert_same(one, other):
    for group in ("posterior", "sample_stats", "log_likelihood"):
        xr.testing.assert_equal(one[group].to_dataset(), other[group].to_dataset())


@pytest.fixture(scope="module")
def converged():
    return run(walkers=64)


@pytest.fixture(scope="module")
def short(tmp_path_factory):
    path = tmp_path_factory.mktemp("short") / "checkpoint.bin"
    return run(steps=30, checkpoint=path), path


@pytest.fixture
def signal_at(monkeypatch):
    """Send this process a real signal in the middle of a given evaluation of the posterior."""
    monkeypatch.setattr(signals, "_state", signals._State())

    def arrange(method, evaluation, number):
        calls, original = itertools.count(), getattr(FlatModel, method)

        def bind(flat):
            function = original(flat)

            def counted(x):
                if next(calls) == evaluation:
                    os.kill(os.getpid(), number)
                return function(x)

            return counted

        monkeypatch.setattr(FlatModel, method, bind)

    return arrange


def test_emcee_agrees_with_nuts(converged):
    nuts = sf.fit(CATALOG, SPEC, seed=1, draws=800)
    assert converged.converged and nuts.converged
    assert set(converged.tree.children) == set(nuts.tree.children)
    ours, theirs = converged.quantities(), nuts.quantities()
    assert list(ours) == list(theirs)
    for name, x in theirs.items():
        errors = arviz_stats.mcse(x), x.std() / np.sqrt(converged.diagnostics["ess"])
        assert abs(ours[name].mean() - x.mean()) < 4 * np.hypot(*errors), name
        assert ours[name].std() == pytest.approx(x.std(), rel=0.1), name
    assert arviz_stats.loo(converged.tree).elpd == pytest.approx(
        arviz_stats.loo(nuts.tree).elpd, abs=0.5
    )


def test_burn_in_thinning_and_stopping_follow_the_autocorrelation_time(converged):
    figures = converged.diagnostics
    time, steps, burn = (figures[k] for k in ("autocorrelation_time", "steps", "discarded"))
    assert burn >= 5 * time and 50 * time <= steps - burn < 100 * time
    assert figures["thin"] == np.ceil(time / 2)
    assert converged.posterior.sizes["draw"] == len(range(burn, steps, figures["thin"]))
    assert "autocorrelation times" in converged.verdict


def test_the_log_likelihood_belongs_to_the_draws_it_names(converged):
    pointwise = converged["log_likelihood"]["measurements"]
    assert pointwise.sizes["chain"] * pointwise.sizes["draw"] <= 2500 + 64
    draw = int(pointwise["draw"][-1])
    at = converged.posterior.isel(chain=3, draw=draw)
    parameters = {name: at[name].values for name in converged.draws(1)}
    expected = sf.log_likelihood(CATALOG, parameters, model=SPEC)
    np.testing.assert_allclose(pointwise.sel(chain=3, draw=draw), expected, atol=0.005)


def test_a_short_chain_is_whole_and_failed(short):
    result, path = short
    assert not result.converged and "autocorrelation times" in result.problems[0]
    assert (result.posterior.sizes["chain"], result.posterior.sizes["draw"]) == (32, 30)
    saved = read_checkpoint(path)
    np.testing.assert_array_equal(saved["lp"], result["sample_stats"]["lp"])
    slopes = saved["position"].sel(coordinate="peak_slope[0]")
    np.testing.assert_array_equal(slopes, result.posterior["peak_slope"][..., 0])


def test_threads_and_going_through_files_change_nothing(short, monkeypatch, tmp_path):
    monkeypatch.setattr("sfpymc.inference.record.MOST_IN_MEMORY", 0)
    monkeypatch.setattr("sfpymc.inference.record._BLOCK", 200)
    monkeypatch.setattr("sfpymc.inference.storage._MOST_IN_MEMORY", 0)
    run(steps=30, threads=3).save(tmp_path / "posterior.nc")
    assert_same(sf.load(tmp_path), short[0])


def test_an_interrupted_run_resumes_to_the_unbroken_one(converged, signal_at, tmp_path):
    signal_at("logp", 64 * (122 + 130), signal.SIGINT)
    settings = {"walkers": 64, "checkpoint": tmp_path / "chain", "resume": True}
    broken = run(**settings)
    assert "Sampling was interrupted." in broken.problems
    assert broken.posterior.sizes["draw"] == 130
    assert_same(run(**settings, seed=None), converged)


def test_resuming_takes_the_saved_rule_and_not_a_new_one(short, monkeypatch, tmp_path):
    path = tmp_path / "chain"
    run(steps=10, checkpoint=path)

    def coarsen(quadrature, positions, **options):
        entries, nodes = quadrature.state()
        quadrature.restore([entries, nodes * 1.001])
        return True

    monkeypatch.setattr(Quadrature, "mend", coarsen)
    run(steps=30, checkpoint=path, resume=True)
    xr.testing.assert_equal(read_checkpoint(path), read_checkpoint(short[1]))


def test_a_chain_whose_quadrature_was_too_coarse_is_replaced(monkeypatch, tmp_path):
    mend, path, refused = Quadrature.mend, tmp_path / "chain", []

    def refuse_the_first_chain(quadrature, positions, **options):
        if path.exists() and not refused:
            refused.append(read_checkpoint(path)["lp"].values.copy())
            return False
        return mend(quadrature, positions, **options)

    monkeypatch.setattr(Quadrature, "mend", refuse_the_first_chain)
    result = run(checkpoint=path)
    assert result.converged
    assert not np.array_equal(read_checkpoint(path)["lp"][:, :30], refused[0][:, :30])
    np.testing.assert_array_equal(read_checkpoint(tmp_path / "chain-coarse")["lp"], refused[0])
    assert_same(run(checkpoint=path, resume=True), result)


def changed_value():
    data = CATALOG.measurements
    return CATALOG.with_measurements(replace(data, value=data.value * 1.001))


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"catalog": changed_value()}, "other data"),
        ({"catalog": CATALOG.subset(np.arange(99))}, "other data"),
        ({"catalog": replace(CATALOG, lg_mass=CATALOG.lg_mass + 0.001)}, "other data"),
        ({"spec": SPEC.replace(sfr="SFR")}, "another model"),
        ({"seed": 2}, "seed 1, not 2"),
        ({"walkers": 40}, "walkers 32, not 40"),
        ({"moves": "de"}, "moves learned, not de"),
        ({"resume": False}, "holds an earlier run"),
    ],
)
def test_another_run_cannot_touch_a_checkpoint(short, change, reason):
    path = short[1]
    before = path.read_bytes()
    with pytest.raises(sf.InputError, match=reason):
        run(**{"steps": 40, "checkpoint": path, "resume": True} | change)
    assert path.read_bytes() == before


def test_the_papers_preset():
    paper = Emcee(preset="paper")
    assert (paper.walkers, paper.steps, paper.discard) == (1720, 15_000, 4000)
    result = run(preset="paper", walkers=16, steps=20)
    assert result.diagnostics["moves"] == "stretch" and not result.converged
    assert result.posterior.sizes["draw"] == 20


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"walkers": 10}, "at least 12 walkers"),
        ({"steps": 0}, "steps must be a whole number"),
        ({"steps": 2.5}, "steps must be a whole number"),
        ({"moves": "walk"}, "one of learned, de, stretch"),
        ({"preset": "best"}, "only preset"),
        ({"resume": True}, "name the checkpoint"),
        ({"sampler": "nuts"}, "a setting of emcee"),
        ({"sampler": "nuts", "resume": True}, "Only the sampler emcee"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(sf.InputError, match=message):
        run(**settings)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_nuts_saves_the_draws_so_far(signal_at, number, tmp_path, monkeypatch):
    monkeypatch.setattr(sf.inference.nuts.sampler, "ATTEMPTS", 1)
    monkeypatch.setattr("sfpymc.inference.diagnostics.MIN_ESS", 10**9)  # so that it keeps going
    CATALOG.to_frame().to_csv(tmp_path / "survey.csv", index=False)
    (tmp_path / "model.toml").write_text("outliers = false")
    signal_at("logp_and_gradient", 12_000, number)
    before = signal.getsignal(number)
    arguments = [tmp_path / "survey.csv", "--model", tmp_path / "model.toml", "--out", tmp_path]
    arguments += ["--sampler", "nuts"]
    outcome = CliRunner().invoke(app, ["fit", *map(str, arguments), "--seed", "1"])
    assert outcome.exit_code == 1 and "Sampling was interrupted." in outcome.output
    saved = sf.load(tmp_path)
    assert not saved.converged and 4 <= saved.posterior.sizes["draw"] < 5000
    assert signal.getsignal(number) == before


def test_no_further_fit_starts_after_sigterm(signal_at):
    signal_at("logp", 32 * 125, signal.SIGTERM)
    assert run().posterior.sizes["draw"] == 3
    with pytest.raises(SystemExit, match="143"):
        run()


def test_a_checkpoint_has_one_run_at_a_time(short):
    path = short[1]
    before = path.read_bytes()
    link = path.with_name("link")
    link.symlink_to(path)
    with Checkpoint.claim(path, None, resume=True, overwrite=False):
        for second in (
            {"checkpoint": path, "resume": True},
            {"checkpoint": link, "overwrite": True},
        ):
            with pytest.raises(sf.InputError, match="Another run is writing to"):
                run(steps=40, **second)
        run(steps=5, checkpoint=path.with_name("another.bin"))
    assert path.read_bytes() == before
    assert not list(path.parent.glob(".*"))


def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    # Five steps that version 0.1.0 made with these settings. Never remake the file.
    saved = Path(__file__).with_name("checkpoint-1.bin")
    path = shutil.copy(saved, tmp_path)
    i = np.arange(24)
    data = Measurements((1 + i * 7 % 11)[:, None] / 4, 0.25, 1 + (i % 6 == 0)[:, None], False)
    catalog = sf.Catalog(("SFR",), 9 + i / 16, data)
    spec = sf.ModelSpec(outliers=False, zeros="none")
    result = run(catalog, spec, walkers=8, steps=12, checkpoint=path, resume=True)
    assert result.posterior.sizes["draw"] == 12
    np.testing.assert_array_equal(result["sample_stats"]["lp"][:, :5], read_checkpoint(saved)["lp"])
