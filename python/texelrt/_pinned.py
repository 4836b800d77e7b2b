"""Large arrays in memory that a device copies to directly. Pinning is slow, so that memory is used again."""

import collections
import ctypes
import math
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np

from texelrt._arrays import Array
from texelrt._library import Error, Handle, library

FEWEST_BYTES = 256 << 10
MOST_BYTES = 512 << 20  # of all blocks, in use or not
MAP_FIXED = 0x10


class Block:
    """Whole pages, so that a forked child can replace them."""

    def __init__(self, device: Handle, size: int) -> None:
        room = ctypes.c_size_t(size + mmap.PAGESIZE)
        self.handle = Handle(
            "tx_host_memory_create", device, room, destroy="tx_host_memory_destroy", needs=device
        )
        start = library.tx_host_memory_data(self.handle)
        self.device, self.size, self.address = device, size, start + -start % mmap.PAGESIZE


class Pool:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.lent: set[Block] = set()
        self.returned: collections.deque[Block] = (
            collections.deque()
        )  # by finalizers, which must take no lock
        self.spare: list[Block] = []  # oldest first
        self.copies: list[tuple[Block, bytes]] = []

    def collect(self) -> None:
        while self.returned:
            block = self.returned.popleft()
            self.lent.remove(block)
            self.spare.append(block)

    def take(self, device: Handle, size: int) -> Block | None:
        self.collect()
        for block in reversed(self.spare):
            if block.device is device and size <= block.size <= 2 * size:
                self.spare.remove(block)
                return block
        size = 1 << (size - 1).bit_length()
        room = MOST_BYTES - size - sum(block.size for block in self.lent)
        if room < 0:
            return None
        while sum(block.size for block in self.spare) > room:
            del self.spare[0]
        try:
            return Block(device, size)
        except Error:  # ordinary memory is only slower
            return None

    def empty(self, device: Handle, shape: Sequence[int], kind: np.dtype[Any]) -> Array:
        size = math.prod(shape) * kind.itemsize
        if size < FEWEST_BYTES:
            return np.empty(shape, kind)
        with self.lock:
            if not (block := self.take(device, size)):
                return np.empty(shape, kind)
            self.lent.add(block)
        contents = (ctypes.c_char * block.size).from_address(block.address)
        weakref.finalize(contents, self.returned.append, block).atexit = False
        return np.ndarray(shape, kind, memoryview(contents))

    def before_fork(self) -> None:
        self.lock.acquire()
        self.collect()
        self.copies = [(block, ctypes.string_at(block.address, block.size)) for block in self.lent]

    def after_fork(self) -> None:
        self.copies = []
        self.lock.release()

    def enter_child(self) -> None:
        """A child lacks the driver's pages or shares them, so it gets a copy at the same address."""
        flags = ctypes.c_int(mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | MAP_FIXED)
        for block, contents in self.copies:
            place = ctypes.c_void_p(block.address), ctypes.c_size_t(block.size)
            libc.mmap(*place, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, ctypes.c_long(0))
            ctypes.memmove(block.address, contents, block.size)
        self.copies, self.spare, self.lock = [], [], threading.RLock()


pool = Pool()
if sys.platform != "win32":
    libc = ctypes.CDLL(None)
    os.register_at_fork(
        before=pool.before_fork, after_in_parent=pool.after_fork, after_in_child=pool.enter_child
    )
