"""What `certify patch` prints at the end."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from certify.jobs.patch import Patched
from certify.jobs.patch_folder import CERTIFICATES, MODEL, SCRIPT
from certify.report import terminal
from certify.report.formats import page_of
from certify.report.terminal import Part, titled


def screen(result: Patched) -> Iterator[Part]:
    yield ""
    if result.certificate is None:
        yield titled(" WAITING ", " ".join(result.next_steps), "", "reverse yellow")
        return
    page = page_of(result.certificate)  # its tables hold rows that the user has just answered
    yield from terminal.screen(replace(page, next_steps=result.next_steps, tables=[]))
    yield from ("", titled("Folder", f"{result.folder}: {', '.join([MODEL, *CERTIFICATES])}"))
    if export := result.export:
        yield titled("Export", f"{export.path}. {export.privacy}")
    if result.verdict == "certified":
        yield titled("In CI", shlex.join(["sh", str(result.folder / SCRIPT)]))
