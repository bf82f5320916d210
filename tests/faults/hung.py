"""A folder on which every call hangs, as on a file server that has gone."""

import ctypes
import os
from contextlib import contextmanager

from tests.support import need

_DETACH = 2


@contextmanager
def hung(folder):
    """A FUSE mount that nobody answers."""
    need(os.geteuid() == 0 and os.path.exists("/dev/fuse"), "a hung mount needs root and FUSE")
    libc, fuse = ctypes.CDLL(None, use_errno=True), os.open("/dev/fuse", os.O_RDWR)
    options = f"fd={fuse},rootmode=40000,user_id=0,group_id=0,allow_other".encode()
    try:
        assert libc.mount(b"hung", bytes(folder), b"fuse", 0, options) == 0, ctypes.get_errno()
        yield
    finally:
        os.close(fuse)
        libc.umount2(bytes(folder), _DETACH)
