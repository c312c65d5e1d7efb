"""The speed sweep runs, covers the public names, and times only the peers that are right."""

import inspect

import fastlinreg
from benchmarks import sweep
from benchmarks.sweep_jobs import JOBS
from benchmarks.timing import OURS, race


def test_each_public_name_has_a_job():
    public = {name: getattr(fastlinreg, name) for name in fastlinreg.__all__}
    needed = {name for name, value in public.items() if inspect.isfunction(value) or hasattr(value, "fit")}
    assert needed - JOBS.keys() == {"show_config", "get_include"}


def test_each_job_runs_and_a_case_can_be_run_again(capsys):
    quick = ["--seconds", "0", "--size", "1e-3"]
    sweep.main([*quick, "--cases", str(len(JOBS))])
    printed = capsys.readouterr().out
    assert all(f"{name} #0 |" in printed for name in JOBS) and "Geometric mean" in printed
    sweep.main([*quick, "--case", "Lasso #0"])
    assert "Lasso #0 |" + capsys.readouterr().out.split("Lasso #0 |")[1].split("|")[0] in printed


def test_a_peer_gets_its_first_setting_that_is_right():
    answers = {OURS: 1.0, "wrong": 1.001, "peer, loose": 1.1, "peer, tight": 1.0, "peer, tighter": 1.0}
    times = race({label: lambda answer=answer: answer for label, answer in answers.items()}, 0)
    assert list(times) == [OURS, "peer, tight"]
