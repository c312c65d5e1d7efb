"""Progress bars."""

from collections.abc import Iterable


def progress[T](steps: Iterable[T], unit: str, *, shown: object) -> Iterable[T]:
    if not shown:
        return steps
    from tqdm.auto import tqdm

    bar: Iterable[T] = tqdm(steps, unit=unit)
    return bar
