"""Holds a CUDA stream still, which shows what waits for it without timing anything."""

import ctypes
import gc
import threading
from contextlib import contextmanager

_PATIENCE_SECONDS = 15


@contextmanager
def side_stream(target):
    """Make current a stream that the default one does not wait for. Gives it and its handle."""
    module = target.framework.module
    if target.framework.name == "torch":
        stream = module.cuda.Stream()
        with module.cuda.stream(stream):
            yield stream, stream.cuda_stream
    else:
        with module.cuda.Stream(non_blocking=True) as stream:
            yield stream, stream.ptr


@contextmanager
def held(stream, handle):
    """Work on the stream starts only when the block ends. Fails if the block waited for it."""
    libc, driver = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
    semaphore = (ctypes.c_uint64 * 8)()
    assert libc.sem_init(semaphore, 0, 0) == 0
    waited = threading.Event()

    def give_up():
        waited.set()
        libc.sem_post(semaphore)

    assert driver.cuLaunchHostFunc(ctypes.c_void_p(handle), libc.sem_wait, semaphore) == 0
    timer = threading.Timer(_PATIENCE_SECONDS, give_up)
    timer.start()
    gc.disable()  # Freeing an earlier test's device memory would wait for the stream.
    try:
        yield
    finally:
        timer.cancel()
        timer.join()
        libc.sem_post(semaphore)
        stream.synchronize()
        gc.enable()
    assert not waited.is_set(), "the call waited for the device"


@contextmanager
def busy(handle):
    """Keep a stream waiting for a while, so that what fails to follow it overtakes it."""
    libc, driver = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
    stream, microseconds = ctypes.c_void_p(handle), ctypes.c_void_p(200_000)
    assert driver.cuLaunchHostFunc(stream, libc.usleep, microseconds) == 0
    yield
    assert driver.cuStreamSynchronize(stream) == 0
