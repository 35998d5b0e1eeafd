"""CUDA's Driver (interface.py). The module itself serves as the object."""

from tilewise.gpu.runtime.cuda.devices import (
    attribute,
    can_access_peer,
    current,
    current_device,
    describe,
    device_count,
    version,
)
from tilewise.gpu.runtime.cuda.memory import (
    allocate_pinned,
    connect,
    copy,
    copy_async,
    copy_box,
    device_at,
    free_pinned,
    is_pinned,
    trim,
)
from tilewise.gpu.runtime.cuda.queues import (
    create_event,
    create_stream,
    destroy_stream,
    finish,
    follow,
    synchronize,
)

__all__ = [
    "allocate_pinned",
    "attribute",
    "can_access_peer",
    "connect",
    "copy",
    "copy_async",
    "copy_box",
    "create_event",
    "create_stream",
    "current",
    "current_device",
    "describe",
    "destroy_stream",
    "device_at",
    "device_count",
    "finish",
    "follow",
    "free_pinned",
    "is_pinned",
    "synchronize",
    "trim",
    "version",
]
