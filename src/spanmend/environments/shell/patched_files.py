"""What a git patch makes of the start state's files.

A patch conflicts with an agent's edits, so it is applied to the start state once, and from then on
its files are written whole.
"""

import base64
import hashlib
import io
import re
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass, replace
from shlex import join, quote

from spanmend.cases.actions import Action, Actions, Command, FileEdit
from spanmend.environments.shell.internal_commands import run_internal
from spanmend.sandboxes.protocol import Machine, Shell

_WITHOUT_CONTENT = re.compile(r"^Binary files .* differ$", re.MULTILINE)
# Reversed, the patch lists the old names of the files that it renames.
_APPLY = r"""set -eo pipefail; export GIT_CEILING_DIRECTORIES=${PWD%/*}
patch=$(mktemp); cat > "$patch"
if [[ $or_head ]] && ! git apply --check "$patch"; then
    git reset -q --hard && git clean -fdq || :
fi &>/dev/null
git apply --whitespace=nowarn "$patch"
{ git apply --numstat -z "$patch"; git apply -R --numstat -z "$patch"; } 2>/dev/null |
    cut -z -f3- | sort -zu > "$patch.names"
base64 -w0 "$patch.names"; echo
tar --ignore-failed-read --no-recursion --null -T "$patch.names" -cf - 2>/dev/null | base64
"""


@dataclass(frozen=True)
class PatchedFile:
    path: str
    content: bytes | None
    """None if it is removed."""
    executable: bool = False
    link: str = ""

    @property
    def text(self) -> str | None:
        """None unless a shell can hold it."""
        text = (self.content or b"").decode(errors="ignore")
        return text if text.encode() == self.content and "\0" not in text else None

    @property
    def digest(self) -> str | None:
        return None if self.content is None else hashlib.sha256(self.content).hexdigest()

    def action(self) -> Action:
        if self.executable or self.link or self.text is None:
            return Command(text=self.command())
        return FileEdit(path=self.path, new=self.text)

    def command(self) -> str:
        path = quote(f"./{self.path}")
        make = f'rm -rf {path} && mkdir -p "$(dirname {path})" &&'
        if self.content is None:
            return f"rm -rf {path}"
        if self.link:
            return f"{make} ln -s -- {quote(self.link)} {path}"
        mode = "755" if self.executable else "644"
        if self.text is not None:
            return f"{make} printf %s {quote(self.text)} > {path} && chmod {mode} {path}"
        encoded = base64.encodebytes(self.content).decode()
        return f"{make} base64 -d > {path} <<'.' && chmod {mode} {path}\n{encoded}."


def patched_files(
    machine: Machine, shell: Shell, what: str, patch: str, *, or_head: bool = False
) -> list[PatchedFile]:
    """Spends the machine. A binary file whose content the patch lacks is left out.

    With `or_head`, a patch that does not fit is applied to the last commit: a harness's `git diff`
    also holds what was uncommitted at the start.
    """
    parts = re.split(r"^(?=diff --git )", patch, flags=re.MULTILINE)
    whole = "".join(part for part in parts if not _WITHOUT_CONTENT.search(part))
    if not whole.strip():
        return []
    whole += "" if whole.endswith("\n") else "\n"
    script = f"or_head={'yes' * or_head}; {_APPLY}"
    fresh = replace(shell, persistent=False, login=False, timeout=600)
    listed, _, packed = run_internal(machine, what, script, whole.encode(), fresh).partition("\n")
    names = base64.b64decode(listed).decode(errors="replace").split("\0")[:-1]
    files = {name: PatchedFile(name, None) for name in names}
    with tarfile.open(fileobj=io.BytesIO(base64.b64decode(packed))) as archive:
        for member in archive:
            file = archive.extractfile(member) if not member.issym() else None
            files[member.name] = PatchedFile(
                member.name,
                file.read() if file else b"",
                executable=bool(member.mode & 0o100),
                link=member.linkname if member.issym() else "",
            )
    return list(files.values())


def as_actions(files: list[PatchedFile]) -> Actions:
    return tuple(file.action() for file in files)


def differing(machine: Machine, workdir: str, digests: Mapping[str, str | None]) -> tuple[str, ...]:
    """List the paths whose files have another SHA-256. None stands for no file."""
    command = (
        f"for path in {join(f'{workdir}/{path}' for path in digests)}; do "
        'if [ -f "$path" ]; then sha256sum < "$path"; else echo; fi; done'
    )
    lines = run_internal(machine, "reading the end state", command).splitlines()
    pairs = zip(digests.items(), lines, strict=False)
    return tuple(path for (path, digest), line in pairs if line[:64] != (digest or ""))
