"""Runs untrusted Python in bubblewrap: no network, nothing writable, no new processes, and hard limits."""

import asyncio
import os
import platform
import shutil
import struct
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from agentgraph.errors import InputError, RunError

HOW = (
    "Model-written code runs only in a sandbox. On Linux, install bubblewrap (apt install bubblewrap) and "
    "allow user namespaces. On macOS or Windows, use a Linux virtual machine or WSL 2."
)
MAX_OUTPUT = 2**20
PER_CORE = 2  # sandboxes at once
STARTED = b"started\n"

# Per architecture: its audit number, then the system calls that make processes or hold memory outside the
# address space (clone, clone3, fork, vfork, unshare, memfd_create, shmget, msgget, semget, io_uring_setup).
_FORBIDDEN = {
    "x86_64": (0xC000003E, (56, 435, 57, 58, 272, 319, 29, 68, 64, 425)),
    "aarch64": (0xC00000B7, (220, 435, 97, 279, 194, 186, 190, 425)),
}
_SYSTEM = ("/usr", "/lib", "/lib64")
_BOOT = """
import resource, sys
for name, most in dict(CPU={seconds}, AS={memory}, NOFILE=64, FSIZE=0, CORE=0).items():
    resource.setrlimit(getattr(resource, "RLIMIT_" + name), (most, most))
print("started", flush=True)
exec(compile(sys.stdin.read(), "<program>", "exec"), {{"__name__": "program"}})
"""


@dataclass(frozen=True)
class Limits:
    seconds: int = 5  # of CPU, so that a busy machine does not fail a right answer
    memory: int = 512 * 2**20

    @property
    def deadline(self) -> float:
        """For programs that sleep."""
        return 4 * self.seconds


async def run(program: str, limits: Limits) -> bytes | None:
    """What the program printed, or None if it failed or passed a limit. It has the standard library only."""
    bubblewrap = shutil.which("bwrap")
    if bubblewrap is None or platform.machine() not in _FORBIDDEN:
        raise InputError(HOW)
    async with _slots(asyncio.get_running_loop()):
        return await _execute(bubblewrap, program, limits)


@lru_cache(maxsize=8)
def _slots(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    """In a crowd of sandboxes, a right answer would miss its deadline while waiting for a core."""
    return asyncio.Semaphore(PER_CORE * len(os.sched_getaffinity(0)))


async def _execute(bubblewrap: str, program: str, limits: Limits) -> bytes | None:
    rules, writer = os.pipe()
    try:
        with os.fdopen(writer, "wb") as file:
            file.write(_seccomp_filter())
        pipe = asyncio.subprocess.PIPE
        process = await asyncio.create_subprocess_exec(
            bubblewrap, "--seccomp", str(rules), *_arguments(limits),
            stdin=pipe, stdout=pipe, stderr=asyncio.subprocess.STDOUT, pass_fds=[rules], env={},
        )  # fmt: skip
    finally:
        os.close(rules)
    assert process.stdin is not None and process.stdout is not None
    output = bytearray()
    try:
        async with asyncio.timeout(limits.deadline):
            process.stdin.write(program.encode(errors="replace"))
            process.stdin.close()
            while len(output) <= MAX_OUTPUT and (chunk := await process.stdout.read(2**16)):
                output += chunk
            succeeded = len(output) <= MAX_OUTPUT and await process.wait() == 0
    except TimeoutError:
        succeeded = False
    finally:
        if process.returncode is None:
            with suppress(ProcessLookupError):
                process.kill()
            await process.stdout.read()
            await process.wait()
    if STARTED not in output:  # a broken sandbox must not pass for a wrong answer
        raise RunError(f"The sandbox did not start: {output.decode(errors='replace').strip()}\n{HOW}")
    return bytes(output.partition(STARTED)[2]) if succeeded else None


def _arguments(limits: Limits) -> list[str]:
    python = Path(sys.executable).resolve()
    library = Path(sys.base_prefix, sys.platlibdir).resolve()
    shared = [
        word for path in (*_SYSTEM, library, python) for word in ("--ro-bind-try", str(path), str(path))
    ]
    return [
        *("--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"),
        *shared,
        *("--dev", "/dev", "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"),
        *("--setenv", "PYTHONHOME", str(library.parent)),
        *("--setenv", "PYTHONHASHSEED", "0"),  # the same answer always gets the same score
        *(
            str(python),
            "-S",
            "-B",
            "-X",
            "utf8",
            "-c",
            _BOOT.format(seconds=limits.seconds, memory=limits.memory),
        ),
    ]


def _seccomp_filter() -> bytes:
    """A BPF program that refuses those calls. A process limit would not do: it does not bind root."""
    architecture, calls = _FORBIDDEN[platform.machine()]
    load, equal, at_least, answer = 0x20, 0x15, 0x35, 0x06
    refuse, allow = (answer, 0, 0, 0x00050001), (answer, 0, 0, 0x7FFF0000)  # refusal is EPERM
    program = [(load, 0, 0, 4), (equal, 1, 0, architecture), refuse]
    program += [(load, 0, 0, 0), (at_least, 0, 1, 0x40000000), refuse]  # the x32 aliases of every call
    for call in calls:
        program += [(equal, 0, 1, call), refuse]
    return b"".join(struct.pack("HBBI", *step) for step in [*program, allow])
