"""The keys that answer a question, from a person who may type whole words instead."""

import os
import select
import sys
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from itertools import takewhile
from typing import Any

import click

from certify.base.text import printable
from certify.files.sheet_answers import WORDS

KEYS = {
    "y": "proposed is right",
    "c": "current is right",
    "w": "both are wrong",
    "n": "no",
    "s": "skip",
    "u": "undo",
    "q": "quit",
}
# Typed in full, a word means what it means on a sheet: `correct` is a yes.
_SPELT_OUT = {word: "yn"[not right] for word, right in WORDS.items() if len(word) > 1}
_SPELT_OUT |= {"current": "c", "neither": "w", "skip": "s", "unsure": "s", "undo": "u", "quit": "q"}
TAKE_BACK = "<"  # in place of a key: the one before it was only a letter of a word
_SPECIAL = ("\x00", "\xe0")  # on Windows these start a special key; elsewhere ESC does
_WITHIN_A_WORD = 0.7  # seconds between two letters


class Keyboard:
    """Each key acts at once. A letter that is no key shows that a word is being typed.

    The word's first letters are then taken back, and it is read whole, up to Enter.
    """

    def __init__(self) -> None:
        self._waiting: deque[str] = deque()
        self._typed = ""  # the last few keys, with nothing else between them

    @contextmanager
    def listening(self) -> Iterator[Iterator[str]]:
        """The keys from the terminal, or else from standard input until it ends."""
        is_terminal = sys.stdin is not None and sys.stdin.isatty()
        with _key_by_key() if is_terminal else nullcontext():
            yield self._keys_typed() if is_terminal else self._keys_piped()

    def _keys_piped(self) -> Iterator[str]:
        for line in iter(sys.stdin.readline, "") if sys.stdin else ():
            for word in line.lower().split():  # "yes" is one key, "yyn" three, and "nay" none
                strays = "".join(letter for letter in word if letter not in KEYS)
                is_keys = len(strays) < 2 and strays not in tuple("aeio")
                yield from _SPELT_OUT.get(word) or (a for a in word if is_keys and a in KEYS)

    def begins_a_word(self) -> bool:
        """Whether the key that ended the questions was only the c of `correct`, or the like."""
        if not self._waiting and self._typed[-1:] in tuple("cwns"):
            self._read(_WITHIN_A_WORD)
        return any(each not in KEYS and self._word(each) for each in [*self._waiting][:1])

    def _keys_typed(self) -> Iterator[str]:
        characters, last = self._characters(), 0.0
        for letter in characters:
            if letter in KEYS:
                self._typed, last = self._typed[-8:] + letter, time.monotonic()
                yield letter
                continue
            before = self._typed[-1:] * (time.monotonic() - last < _WITHIN_A_WORD)
            word, self._typed = self._word(letter) or before + letter, ""
            if not letter.isalpha():
                continue
            yield from TAKE_BACK * (len(word) - 1)
            say(f"Type a word, and then Enter: {printable(word)}", nl=False)
            for more in takewhile(lambda each: each not in "\r\n", characters):
                erases = more in "\b\x7f"
                say("\b \b" * bool(word) if erases else printable(more), nl=False)
                word = word[:-1] if erases else word + more
            key = _SPELT_OUT.get(word.strip(), "")
            say("" if key else "\n> That is no answer. Press one of the keys.")
            yield from key

    def _word(self, letter: str) -> str:
        """The start of a known word that the last keys and this letter make."""
        endings = (self._typed[at:] + letter for at in range(len(self._typed)))
        return next((each for each in endings if any(a.startswith(each) for a in _SPELT_OUT)), "")

    def _characters(self) -> Iterator[str]:
        while self._waiting or self._read():
            while self._waiting:
                yield self._waiting.popleft()

    def _read(self, seconds: float | None = None) -> bool:
        """Keep what is typed, but for special keys, whose codes end in a letter."""
        typed = _typed(seconds)
        if typed in _SPECIAL:
            typed += _typed(_WITHIN_A_WORD)
        if not typed.startswith(_SPECIAL):
            self._waiting += typed.partition("\x1b")[0].lower()
        return typed not in ("", "\x04")  # Ctrl-D


if sys.platform == "win32":
    import msvcrt

    _key_by_key = nullcontext

    def _typed(seconds: float | None) -> str:
        time.sleep(seconds or 0)
        with suppress(EOFError):
            return click.getchar() if seconds is None or msvcrt.kbhit() else ""
        return ""

else:
    import termios
    import tty

    @contextmanager
    def _key_by_key() -> Iterator[None]:
        """For the whole run: click's getchar drops the letters that come between its calls."""
        mode = termios.tcgetattr(sys.stdin)
        try:
            tty.setcbreak(sys.stdin)
            yield
        finally:
            with suppress(termios.error):  # the terminal may have been closed
                termios.tcsetattr(sys.stdin, termios.TCSAFLUSH, mode)

    def _typed(seconds: float | None) -> str:
        with suppress(OSError, termios.error):
            tty.setcbreak(sys.stdin, termios.TCSANOW)  # a shell undoes it on Ctrl-Z
            if select.select([sys.stdin], [], [], seconds)[0]:
                return os.read(sys.stdin.fileno(), 1024).decode(errors="replace")
        return ""


def say(text: str, **style: Any) -> None:
    click.secho(text, err=True, **style)
