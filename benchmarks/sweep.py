"""Race every public function and estimator beside its peers, on random problems: `python -m benchmarks.sweep`.

A ratio is the fastest peer's time over ours. A peer counts only if it reaches our accuracy: least-squares and ridge
coefficients within 1e-10 of the largest (1e-6 for float32), other results within 1e-6 (1e-4), Huber's objective within
1e-6, or SGD's mean squared error within 1%.
For one thread set OMP_NUM_THREADS=1, and for AVX2 set FASTLINREG_ISA=avx2 OPENBLAS_CORETYPE=Haswell.
"""

import argparse
import functools
import statistics
import warnings
import zlib
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import fastlinreg
from benchmarks.sweep_cases import draw_case
from benchmarks.sweep_jobs import JOBS
from benchmarks.timing import OURS, fastest_peer, race

_WORST_SHOWN = 12


class Result(NamedTuple):
    job: str
    ratio: float | None  # None if no peer reached our accuracy
    line: str


def run_case(name: str, number: int, seed: int, seconds: float, size: float) -> Result:
    """A case depends only on its job's name, its number and the seed, so a new job changes no other's cases."""
    job, rng = JOBS[name], np.random.default_rng([seed, number, zlib.crc32(name.encode())])
    case = draw_case(rng, job.takes, lambda *shape: job.work(*shape) / size)
    with warnings.catch_warnings(action="ignore"):  # a peer that has not converged is judged by its answer
        times = race(job.entrants(case), seconds, functools.partial(job.judge, case))
    peer = fastest_peer(times)
    ratio = times[peer] / times[OURS] if peer else None
    outcome = f"{ratio:.2f}x {peer}" if peer else "no peer agrees"
    return Result(name, ratio, f"{name} #{number} | {case.label} | {times[OURS] * 1e3:.3g} ms | {outcome}")


def report(results: list[Result]) -> None:
    raced = sorted((result.ratio, result.job, result.line) for result in results if result.ratio)
    print(f"\n{len(results)} cases; in {len(results) - len(raced)}, no peer reached our accuracy.")
    if not raced:
        return
    ratios = [ratio for ratio, _, _ in raced]
    print(f"Geometric mean {statistics.geometric_mean(ratios):.2f}x; slower in {sum(ratio < 1 for ratio in ratios)}.")
    print("Percentiles:", ", ".join(f"{q}: {np.percentile(ratios, q):.2f}x" for q in (0, 5, 25, 50, 75, 95, 100)))
    print("\n| job | cases | geometric mean | worst | best |\n|---|---|---|---|---|")
    for name in JOBS:
        if own := [ratio for ratio, job, _ in raced if job == name]:
            print(f"| {name} | {len(own)} | {statistics.geometric_mean(own):.1f}x | {own[0]:.2f}x | {own[-1]:.1f}x |")
    print("\n| worst cases | data | fastlinreg | fastest peer |\n|---|---|---|---|")
    for _, _, line in raced[:_WORST_SHOWN]:
        print(f"| {line} |")


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, default=150, help="in all; the jobs take turns")
    parser.add_argument("--only", default="", metavar="PREFIX", help="the jobs whose names start so")
    parser.add_argument("--case", metavar="'JOB #NUMBER'", help="run this case alone, as a line names it")
    parser.add_argument("--seconds", type=float, default=0.4, help="for timing each case")
    parser.add_argument("--size", type=float, default=1.0, help="multiplies the most work that a case may take")
    given = parser.parse_args(arguments)
    names = [name for name in JOBS if name.startswith(given.only)]
    if given.case:
        name, _, number = given.case.partition("#")
        chosen = [(name.strip(), int(number))] if name.strip() in JOBS and number.isdecimal() else []
    else:
        chosen = [(names[i % len(names)], i // len(names)) for i in range(given.cases if names else 0)]
    if not chosen:
        parser.error(f"no such case. The jobs are: {', '.join(JOBS)}")
    fastlinreg.show_config()
    results = []
    for job, index in chosen:
        results.append(run_case(job, index, given.seed, given.seconds, given.size))
        print(results[-1].line, flush=True)
    report(results)


if __name__ == "__main__":
    main()
