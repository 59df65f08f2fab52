"""What a run changed in its workdir, as a patch that `git apply` takes."""

import base64
from pathlib import Path
from shlex import quote

from spanmend.environments.shell.internal_commands import run_internal, unpack
from spanmend.sandboxes.protocol import Machine

# In memory, and gone again afterwards, so that the state to be checked stays as it is.
_SCRATCH = "/dev/shm/.changes"
# git reads copies without their .git folders, or it would take a nested repository for a submodule.
_DIFF = f"""
set -eo pipefail; shopt -s inherit_errexit; trap 'rm -rf {_SCRATCH}' EXIT
export GIT_DIR={_SCRATCH}/git GIT_CONFIG_NOSYSTEM=1
mkdir -p {_SCRATCH}/start; cd {_SCRATCH}; git init -q --bare --template=
mkdir $GIT_DIR/info; echo '* -text -filter -ident -working-tree-encoding' > $GIT_DIR/info/attributes
tree() {{
  rm -rf copy $GIT_DIR/index; mkdir copy
  [ ! -d "$1" ] ||
    tar -C "$1" --warning=none --exclude=.git --exclude=__pycache__ -c . | tar -C copy -xm
  git -C copy --work-tree=. add -Af; git write-tree
}}
before=$(tree start); after=$(tree "$workdir")
git diff --binary --no-renames $before $after | base64
"""


def patch_of_changes(machine: Machine, start_files: Path | None, workdir: str) -> bytes:
    """Folders called .git or __pycache__ are left out."""
    if start_files:
        unpack(machine, start_files, f"{_SCRATCH}/start")
    return base64.b64decode(
        run_internal(machine, "making the patch", f"workdir={quote(workdir)}{_DIFF}")
    )
