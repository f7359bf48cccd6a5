"""CPU time and peak memory to select from generated embeddings, beside scikit-learn's k-means."""

import resource
import time
from argparse import ArgumentParser

import numpy as np

from agentgraph.selection.pool import representatives
from agentgraph.selection.thompson import Thompson


def search(embeddings: np.ndarray) -> None:
    thompson = Thompson(embeddings)
    for _ in range(20):
        asked = thompson.ask(16)
        thompson.tell(asked, embeddings[asked, 0])


def k_means(embeddings: np.ndarray) -> None:
    from sklearn.cluster import KMeans

    KMeans(50, random_state=0).fit(embeddings)


STAGES = {
    "50 representatives": lambda embeddings: representatives(embeddings, 50),
    "2,000 representatives": lambda embeddings: representatives(embeddings, 2000),
    "20 Thompson rounds of 16 over the whole pool": search,
    "scikit-learn KMeans(50)": k_means,
}

if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--tasks", type=int, nargs="+", default=[10_000, 100_000])
    for count in parser.parse_args().tasks:
        draw = np.random.default_rng(0)
        points = draw.standard_normal((count, 384), np.float32)
        points += draw.standard_normal((200, 384), np.float32)[draw.integers(200, size=count)]
        for name, stage in STAGES.items():
            started = time.process_time()
            stage(points)
            seconds, peak = time.process_time() - started, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
            print(f"{count:>8,} tasks, {name}: {seconds:.2f} s, peak so far {peak / 1024:.0f} MB", flush=True)
