"""Measurements behind docs/performance.md. Run each as `python -m benchmarks.NAME` in a checkout."""

import os

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
