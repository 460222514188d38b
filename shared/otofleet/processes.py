"""Setting up a process that holds thousands of connections and must not pause."""

import gc
import resource
import sys

_MOST_OPEN_FILES = 1 << 17


def tune_process() -> None:
    """Call once the imports are done."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _MOST_OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _MOST_OPEN_FILES)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    # A full collection walks every imported object, which stops audio for a tenth of a second.
    gc.freeze()
    gc.set_threshold(20_000, 20, 50)
    # A request's thread gives up the interpreter at each query, and by default waits 5 ms to get it back.
    sys.setswitchinterval(0.0005)
