"""Speed and memory measurements. Run all as `python -m benchmarks`, or one as `benchmarks.NAME`."""
