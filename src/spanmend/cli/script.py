"""A shell case as a bash script, which does its work in a sandbox around the current folder.

A log's steps name the folders of the machine that it was recorded on, and that is often the user's.
"""

import re
import shlex
from collections.abc import Iterable

from spanmend.cases.case import Case
from spanmend.environments.shell.commands import as_command
from spanmend.environments.shell.environment import BASE_VARIABLES
from spanmend.environments.shell.spec import ShellSpec
from spanmend.errors import InputError
from spanmend.redaction.redactor import PLACEHOLDER, secret_variables
from spanmend.sandboxes.bubblewrap.launch import LINKS_INTO_USR
from spanmend.sandboxes.choose import uses_docker
from spanmend.sandboxes.protocol import HOST_IMAGE, SandboxOptions
from spanmend.text import name_some, printable

_LEADS_OUT = re.compile(r"(?<![\w.)}*/-])(?:/(?!dev/null|(?:usr/)?bin/)|~|\.\.(?!\.))|HOME|OLDPWD")
_START_FILES = "/run/start.tar"
_ANSI_C = str.maketrans({"\\": "\\\\", "'": "\\'", "\n": "\\n"})
_SCRIPT = """\
#!/usr/bin/env bash
# {id}. Run it from an empty folder, which stands for the case's workdir.
# The steps run in a sandbox, where they can change only that folder.{remark}

steps() {{
exec </dev/null
{steps}
}}

stop() {{ echo "$1" >&2; exit 2; }}
for entry in * .[!.]* ..?*; do
  [[ ! -e $entry || $entry -ef $0 || $entry == .DS_Store ]] || stop 'Run this from an empty folder.'
done
sandbox=({sandbox})
if [[ $1 != --unconfined ]] && "${{sandbox[@]}}" true </dev/null 2>/dev/null; then
  {{ declare -f steps; echo START_FILES={start_files_inside} steps; }} | "${{sandbox[@]}}" bash
elif [[ $1 == --unconfined{unless} ]]; then
  [[ ! -t 2 ]] || echo 'The steps run with no sandbox.' >&2
  START_FILES={start_files} steps
else
  "${{sandbox[@]}}" true </dev/null
  stop 'No sandbox could be started. If this machine is one already, add --unconfined.'
fi
"""


def as_script(case: Case, options: SandboxOptions) -> str:
    if not isinstance(spec := case.environment, ShellSpec):
        raise InputError(f"a {spec.kind} case has no script; use --format case")
    if any(PLACEHOLDER.search(each) for each in (*spec.setup, *map(str, case.actions))):
        raise InputError(
            "a secret was taken out of its steps, so a script would not do what they did. "
            "--format case shows them with placeholders"
        )
    if spec.tools:
        raise InputError(
            "it ran with your project's tools, which a script cannot show; use --shell"
        )
    workdir, commands = spec.workdir or "/app", [as_command(step.action) for step in case.steps]
    lines = [
        *(_line("export", f"{name}={value}") for name, value in spec.env.items()),
        *(['tar --no-same-owner -xpf "$START_FILES"; unset START_FILES'] if spec.files else []),
        *(_line("bash", "-c", command) for command in spec.setup),
    ]
    for number, (step, command) in enumerate(zip(case.steps, commands, strict=True), 1):
        runner = ["eval"] if spec.shell != "fresh" else ["bash", "-c"]
        if step.timed_out:
            runner = ["timeout", f"{spec.timeout:g}", "bash", "-c"]
        lines += ["", f"# step {number}", _line(*runner, command)]
    # The run may lie under the workdir, so its tar file is not shown at its own path.
    shown = {str(path): str(path) for path in options.mounts}
    shown |= {str(spec.files): _START_FILES} if spec.files else {}
    confine = _docker if uses_docker(options) else _bubblewrap
    lacked = [*(file.path for file in case.withheld_files), *secret_variables(case)]
    said = (*spec.env.values(), *spec.setup, *map(str, case.actions))
    return _SCRIPT.format(
        id=ascii(case.id),
        remark=f"\n# It lacks these secrets: {name_some([*map(ascii, lacked)])}." if lacked else "",
        steps="\n".join(lines),
        start_files=_quote(str(spec.files or "")),
        start_files_inside=_START_FILES,
        sandbox=confine(spec, workdir, shown, options.allow_network and spec.network),
        # Inside another sandbox none can be started. Steps that name nothing outside their folder
        # run there as they are, unless that machine has the recorded workdir.
        unless="" if any(map(_LEADS_OUT.search, said)) else f" || ! -e {_quote(workdir)}",
    )


def _bubblewrap(spec: ShellSpec, workdir: str, shown: dict[str, str], network: bool) -> str:
    system = ["/etc/alternatives", "/etc/passwd", "/etc/group"]
    system += ["/etc/resolv.conf", "/etc/hosts", "/etc/ssl/certs"] if network else []
    under_usr = workdir.startswith("/usr/")
    folder = f'--bind "$PWD" {_quote(workdir)}'
    return "\n  ".join(
        [
            "bwrap --unshare-all --cap-drop ALL --die-with-parent --new-session --clearenv",
            *(["--share-net"] if network else []),
            *([folder] if workdir == "/" else []),
            _each("--setenv", {**BASE_VARIABLES, "LANG": "C.UTF-8"}.items()),
            "--overlay-src /usr --tmp-overlay /usr" if under_usr else "--ro-bind /usr /usr",
            "--dir /tmp --dir /root",
            "--proc /proc --remount-ro /proc --dev /dev",
            _each("--symlink", ((f"usr/{name}", f"/{name}") for name in LINKS_INTO_USR)),
            *([folder] if workdir != "/" else []),
            _each("--ro-bind-try", ({path: path for path in system} | shown).items()),
            _line("--chdir", workdir),
        ]
    )


def _docker(spec: ShellSpec, workdir: str, shown: dict[str, str], network: bool) -> str:
    from spanmend.sandboxes.docker.sandbox import DEFAULT_IMAGE

    is_named = isinstance(spec.image, str) and spec.image != HOST_IMAGE
    image = str(spec.image) if is_named else DEFAULT_IMAGE
    mounts = (word for pair in shown.items() for word in ("-v", "{}:{}:ro".format(*pair)))
    return "\n  ".join(
        [
            f"docker run --rm -i --network {'host' if network else 'none'} --entrypoint=",
            f'-v "$PWD":{_quote(workdir)} {_line("-w", workdir, *mounts, "--", image)}',
        ]
    )


def _each(option: str, pairs: Iterable[tuple[str, str]]) -> str:
    return "\n  ".join(_line(option, *pair) for pair in pairs)


def _line(*words: str) -> str:
    return " ".join(map(_quote, words))


def _quote(word: str) -> str:
    """Control characters are spelt as bytes, so that a terminal shows all that would run."""
    if printable(word) == word:
        return shlex.quote(word)
    spelt = (
        c
        if printable(c) == c
        else "".join(f"\\x{b:02x}" for b in c.encode(errors="surrogateescape"))
        for c in word.translate(_ANSI_C)
    )
    return f"$'{''.join(spelt)}'"
