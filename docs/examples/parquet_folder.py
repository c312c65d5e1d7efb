"""Regression on a folder of Parquet files that need not fit in memory: by pyarrow's batches, and by Dask."""

import tempfile
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from tqdm.auto import tqdm

import fastlinreg

FEATURES, TARGET = ["distance", "minutes", "passengers"], "fare"


def write_trips(folder: Path, files: int = 8, rows: int = 50_000) -> None:
    rng = np.random.default_rng(0)
    for number in range(files):
        distance = rng.exponential(5, rows)
        minutes = 2 * distance + rng.exponential(6, rows)
        fare = 3 + 1.5 * distance + 0.4 * minutes + rng.normal(size=rows)
        trips = {"distance": distance, "minutes": minutes, "passengers": rng.integers(1, 5, rows), "fare": fare}
        pq.write_table(pa.table(trips), folder / f"trips-{number}.parquet")


def by_batches(folder: Path) -> fastlinreg.LeastSquaresFit:
    paths, equations = sorted(folder.glob("*.parquet")), fastlinreg.NormalEquations()
    with tqdm(total=sum(pq.read_metadata(path).num_rows for path in paths), unit="rows", unit_scale=True) as bar:
        for path in paths:
            with pq.ParquetFile(path) as file:
                for batch in file.iter_batches(columns=[*FEATURES, TARGET]):
                    equations.update(batch.select(FEATURES), batch[TARGET])
                    bar.update(len(batch))
    return equations.ols()


def by_dask(folder: Path) -> fastlinreg.LeastSquaresFit:
    trips = dd.read_parquet(folder)
    return fastlinreg.ols(trips[FEATURES], trips[TARGET])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        write_trips(Path(name))
        streamed, partitioned = by_batches(Path(name)), by_dask(Path(name))
    print(streamed.summary())
    print(f"\nDask's coefficients differ by {abs(partitioned.coef - streamed.coef).max():.0e}")
