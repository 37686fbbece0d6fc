"""Running into a limit of the machine, told as bad input and not as a fault of ours."""

import re
import resource

from utgen_golden.support.errors import InputError


def blame_resource_limits(log: str) -> None:
    """Raise if `log` is that of a tool which failed at a limit on its addresses, or on its files' size."""
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    if limit != resource.RLIM_INFINITY and re.search("File too large|File size limit exceeded", log):
        raise InputError(f"files are limited to {limit:,} bytes, and a tool needs more; lift `ulimit -f`")
    limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    if limit != resource.RLIM_INFINITY and re.search("mmap failed|Cannot allocate memory|MemoryError", log):
        raise InputError(
            f"virtual memory is limited to {limit / 1e9:.1f} GB, but a tool that runs under Wasmtime "
            "reserves 4.4 GB of addresses, of which it uses few; raise `ulimit -v` to 8000000, or lift it"
        )
