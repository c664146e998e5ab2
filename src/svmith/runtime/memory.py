"""Refusing a job that cannot fit in memory, before it starts."""

_NEGLIGIBLE = 2**28


def require_memory(n_bytes: float, job: str, remedy: str) -> None:
    """Raise MemoryError, with the `remedy`, if `job` needs more memory than is free."""
    if n_bytes < _NEGLIGIBLE:
        return
    import psutil

    free = psutil.virtual_memory().available + psutil.swap_memory().free
    if n_bytes > free:
        raise MemoryError(
            f"{job} needs about {n_bytes / 2**30:,.1f} GiB of memory, and {free / 2**30:,.1f} GiB "
            f"is free. {remedy}"
        )
