"""G-optimal designs beside the multiplicative update, at equal accuracy."""

import time

import numpy as np

from benchmarks import measure
from decopt import pac


def multiplicative(features: np.ndarray, excess: float, seconds: float) -> float:
    """Return the time that ``p *= variances / rank`` takes, or the limit if it takes longer."""
    start, rank = time.perf_counter(), features.shape[1]
    p = np.full(len(features), 1 / len(features))
    while time.perf_counter() - start < seconds:
        white = features @ np.linalg.inv(np.linalg.cholesky((features.T * p) @ features)).T
        scores = np.einsum("ij,ij->i", white, white) / rank
        if scores.max() <= 1 + excess:
            break
        p = np.maximum(p * scores, 1e-200)  # Denormal numbers would slow it down.
    return time.perf_counter() - start


def candidates(kind: str, count: int) -> np.ndarray:
    """Make candidates of rank 33, or a quadratic surface in six factors at 11 levels."""
    rng = np.random.default_rng(0)
    if kind == "Gaussian":
        return rng.normal(size=(count, 33))
    levels = np.column_stack([np.ones(count), rng.integers(-5, 6, (count, 6)) / 5])
    first, second = np.triu_indices(7)
    return levels[:, first] * levels[:, second]


def main() -> None:
    """Print the table."""
    measure.table(
        "G-optimal design",
        *("Candidates", "Largest variance over the rank", "decopt", "Multiplicative", "Ratio"),
    )
    for kind, count, excess in [
        *(("Gaussian", 5_000, excess) for excess in (1e-2, 1e-3, 1e-6)),
        *(("Quadratic", 5_000, excess) for excess in (1e-2, 1e-3)),
        ("Gaussian", 400_000, 1e-3),
    ]:
        features, limit = candidates(kind, count), 8.0
        width = excess * features.shape[1]
        ours = measure.seconds(
            lambda features=features, width=width: pac.optimal_design(features, tolerance=width),
            warm_up=count < 10**5,
        )
        theirs = multiplicative(features, excess, limit)
        over = "over " * (theirs >= limit)
        measure.row(
            *(
                f"{kind}, {count:,} x {features.shape[1]}",
                f"1 + {excess:g}",
                measure.duration(ours),
            ),
            *(over + measure.duration(theirs), f"{over}{theirs / ours:.1f}x"),
        )
    peak = measure.peak_bytes(lambda: pac.optimal_design(features))
    print(f"\nPeak memory at 400,000 candidates and the default accuracy: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
