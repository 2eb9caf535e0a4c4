"""The blocks of the manual's pages, and the shell script that they make."""

import re
import shlex

BLOCK = re.compile(r"(?:<!-- (not run: [^\n]+|serves) -->\n *)?```(\w*)\n(.*?)```", re.DOTALL)
IN_THE_BACKGROUND = """ &
trap "kill $!; wait" EXIT
until curl "$FRAMEWORK_URL/ping"; do kill -0 $!; sleep 0.2; done
"""


def blocks(page, language):
    return [text for _, kind, text in BLOCK.findall(page.read_text()) if kind == language]


def transcript_as_shell(text):
    """Each command after a `$` must print exactly what follows it, whatever its exit status."""
    steps = (step.partition("\n") for step in re.split(r"(?m)^\$ ", text)[1:])
    return "".join(
        f"diff <(printf %s {shlex.quote(shown)}) <(set +x; {command} 2>&1)\n"
        for command, _, shown in steps
    )


AS_SHELL = {
    "sh": str,
    "python": lambda text: f"python -c {shlex.quote(text)}\n",
    "console": transcript_as_shell,
}


def script_of(page):
    found = [] if page.name == "benchmarks.md" else BLOCK.findall(page.read_text())
    return "".join(
        text.rstrip() + IN_THE_BACKGROUND if mark else AS_SHELL[kind](text)
        for mark, kind, text in found
        if kind in AS_SHELL and mark in ("", "serves")
    )
