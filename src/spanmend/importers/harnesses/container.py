"""What a log says of the container that it ran in."""

from typing import Any

from spanmend.environments.shell.spec import ShellSpec
from spanmend.importers.recording import Recording, whole_text


def shell_spec(
    recording: Recording, image: str | None, workdir: str | None, **more: Any
) -> ShellSpec:
    """Leaves out, with a warning, what only meant something on the machine that wrote the log."""
    if workdir and not workdir.startswith("/"):
        recording.warnings.append(f"it ran in the relative folder {workdir}; give --workdir")
        workdir = None
    name = whole_text(image or "").removeprefix("docker://").strip()
    spec = ShellSpec(image=name or None, workdir=workdir or None, **more)
    if name and (not isinstance(spec.image, str) or name.endswith(".sif")):
        recording.warnings.append(f"its image was the file {name}; give --image")
        return spec.model_copy(update={"image": None, "missing_image": name})
    return spec
