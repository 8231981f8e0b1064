"""What the PyTorch contestants share. Each reads a job from standard input and prints its timing."""

import json
import resource
import sys
import time

import torch
import transformers

job = json.load(sys.stdin)
torch.set_num_threads(job["threads"])
torch.manual_seed(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()


def timed(work):
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def product_seconds(dtype, rows):
    """Of one product with a weight of 1024 by 3072. There are several, so that they come from memory."""
    weights = [torch.randn(3072, 1024).to(dtype) for _ in range(16 if rows < 100 else 1)]
    x = torch.randn(rows, 1024).to(dtype)
    return min(timed(lambda: [torch.nn.functional.linear(x, w) for w in weights]) for _ in range(3)) / len(weights)


def faster_dtype(passes):
    """Which of f32 and bf16 wins depends on the processor. `passes` maps a number of rows to the passes that have it."""

    def cost(dtype):
        return sum(count * product_seconds(dtype, rows) for rows, count in passes.items())

    return min([torch.float32, torch.bfloat16], key=cost)


def report(seconds, dtype, *libraries):
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    versions = [f"{library.__name__} {library.__version__}" for library in (torch, transformers, *libraries)]
    using = ", ".join([str(dtype).removeprefix("torch."), *versions])
    print(json.dumps({"seconds": seconds, "peak_mb": peak, "using": using}))
