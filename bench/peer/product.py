"""The matrix product whose rate the workloads are set against."""

from common import faster_dtype, job, product_seconds, report

dtype = faster_dtype({job["rows"]: 1})
report([job["count"] * product_seconds(dtype, job["rows"]) for _ in range(job["repeats"])], dtype)
