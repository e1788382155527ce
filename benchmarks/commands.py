"""Time whole commands."""

import multiprocessing
import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

MANYVOICES = str(Path(sys.executable).with_name("manyvoices"))


@dataclass(frozen=True)
class Run:
    seconds: float
    gigabytes: float
    """The peak memory of its largest process."""
    printed: bytes


def timed(command: list[str]) -> Run:
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), command)
    return Run(time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9, printed)


def in_another_process(function: Callable[..., None], *arguments: object) -> None:
    """For making inputs: a command's peak memory starts from its parent's."""
    process = multiprocessing.Process(target=function, args=arguments)
    process.start()
    process.join()
