"""Runs a command several times, and prints its times, its peak memory and its last output. Usage: processes.py N COMMAND..."""

import json
import resource
import subprocess
import sys
import time

seconds = []
for _ in range(int(sys.argv[1])):
    started = time.perf_counter()
    done = subprocess.run(sys.argv[2:], capture_output=True, text=True)
    seconds.append(time.perf_counter() - started)
    if done.returncode != 0:
        sys.exit(done.stderr)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps({"seconds": seconds, "peak_mb": peak, "output": done.stdout}))
