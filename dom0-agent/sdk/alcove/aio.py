"""The SDK for asyncio. Each call is the plain one on a thread, and cancelling it cuts its
connections, which kills a command. Listeners run on the loop, and may be coroutines.

    async with await alcove.aio.Zone.create("busybox") as zone:
        print((await zone.run("uname -a")).stdout)
"""
import asyncio
import contextvars
import functools
import inspect
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Concatenate, ParamSpec, TypeVar

import alcove

from . import _wire
from .process import Listener

Arguments = ParamSpec("Arguments")
Plain = TypeVar("Plain")
Made = TypeVar("Made")
Value = TypeVar("Value")

# Calls wait, and for each other, so the loop's own few threads would not do.
threads = ThreadPoolExecutor(max_workers=4096, thread_name_prefix="alcove")


def on_loop(listener: Listener) -> Listener:
    loop = asyncio.get_running_loop()

    async def hear(text: str) -> None:
        if inspect.isawaitable(outcome := listener(text)):
            await outcome

    return lambda text: asyncio.run_coroutine_threadsafe(hear(text), loop).result()


async def on_thread(function: Callable[..., Value], /, *given: Any, **named: Any) -> Value:
    for key in "on_stdout", "on_stderr":
        if named.get(key):
            named[key] = on_loop(named[key])
    context, scope = contextvars.copy_context(), _wire.Scope()
    context.run(_wire.scope.set, scope)
    call = functools.partial(function, *given, **named)
    try:
        return await asyncio.get_running_loop().run_in_executor(threads, context.run, call)
    except asyncio.CancelledError:
        scope.call_off()
        raise


def making(method: Callable[Concatenate[Plain, Arguments], Value], wrap: Callable[[Value], Made]
           ) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Made]]:
    async def call(self: Any, /, *given: Arguments.args, **named: Arguments.kwargs) -> Made:
        return wrap(await on_thread(method, self.plain, *given, **named))

    return functools.update_wrapper(call, method)


def awaited(method: Callable[Concatenate[Plain, Arguments], Value]
            ) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, Value]]:
    return making(method, lambda value: value)


def maker(function: Callable[Arguments, alcove.Zone]
          ) -> Callable[Concatenate[Any, Arguments], Coroutine[Any, Any, "Zone"]]:
    async def call(_: Any, /, *given: Arguments.args, **named: Arguments.kwargs) -> "Zone":
        return Zone(await on_thread(function, *given, **named))

    return functools.update_wrapper(call, function)


class Host:
    """Zone.create() takes the plain one."""

    def __init__(self, address: str | None = None) -> None:
        self.plain = alcove.Host(address)

    call = awaited(alcove.Host.call)
    zones = awaited(alcove.Host.zones)
    set_secret = awaited(alcove.Host.set_secret)
    secrets = awaited(alcove.Host.secrets)
    remove_secret = awaited(alcove.Host.remove_secret)
    snapshots = awaited(alcove.Host.snapshots)
    remove_snapshot = awaited(alcove.Host.remove_snapshot)


class Files:
    def __init__(self, plain: alcove.Files) -> None:
        self.plain = plain

    read = awaited(alcove.Files.read)
    read_bytes = awaited(alcove.Files.read_bytes)
    write = awaited(alcove.Files.write)
    list = awaited(alcove.Files.list)
    remove = awaited(alcove.Files.remove)
    upload = awaited(alcove.Files.upload)
    download = awaited(alcove.Files.download)


class Process:
    def __init__(self, plain: alcove.Process) -> None:
        self.plain = plain

    async def __aenter__(self) -> "Process":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = awaited(alcove.Process.close)
    send = awaited(alcove.Process.send)
    close_input = awaited(alcove.Process.close_input)
    kill = awaited(alcove.Process.kill)
    read = awaited(alcove.Process.read)
    wait = awaited(alcove.Process.wait)


def wrap_zone(plain: alcove.Zone) -> "Zone":
    return Zone(plain)


def wrap_zones(plain: list[alcove.Zone]) -> list["Zone"]:
    return [Zone(each) for each in plain]


class ZoneMakers(type):
    """As methods of the class's type, since no type checker follows staticmethod() of a call."""
    create = maker(alcove.Zone.create)
    restore = maker(alcove.Zone.restore)
    connect = maker(alcove.Zone.connect)


class Zone(metaclass=ZoneMakers):
    def __init__(self, plain: alcove.Zone) -> None:
        self.plain, self.id = plain, plain.id
        self.host, self.files = Host(plain.host.address), Files(plain.files)

    async def __aenter__(self) -> "Zone":
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    close = awaited(alcove.Zone.close)
    detach = awaited(alcove.Zone.detach)
    remove = awaited(alcove.Zone.remove)
    inspect = awaited(alcove.Zone.inspect)
    run = awaited(alcove.Zone.run)
    start = making(alcove.Zone.start, Process)
    allow = awaited(alcove.Zone.allow)
    revoke = awaited(alcove.Zone.revoke)
    rules = awaited(alcove.Zone.rules)
    denials = awaited(alcove.Zone.denials)
    pending = awaited(alcove.Zone.pending)
    deny = awaited(alcove.Zone.deny)
    changes = awaited(alcove.Zone.changes)
    patch = awaited(alcove.Zone.patch)
    apply = awaited(alcove.Zone.apply)
    discard = awaited(alcove.Zone.discard)
    fork = making(alcove.Zone.fork, wrap_zone)
    forks = making(alcove.Zone.forks, wrap_zones)
    snapshot = awaited(alcove.Zone.snapshot)
    suspend = awaited(alcove.Zone.suspend)
    resume = awaited(alcove.Zone.resume)
