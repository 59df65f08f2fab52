"""A case's patch: what an agent changed, or what mends an explained run."""

from spanmend.files import replacing
from spanmend.redaction.patches import keep_privately
from spanmend.settings.flows import Settings
from spanmend.stages.open_case import OpenCase


def store_patch(case: OpenCase[Settings], patch: bytes, redacted: bytes) -> None:
    """A patch that holds a secret is kept outside the run, which gets the redacted one."""
    folder, is_whole = case.folder, redacted == patch
    with replacing(folder.patch_file if is_whole else folder.redacted_patch_file) as draft:
        draft.write_bytes(redacted)
    if not is_whole:
        case.warnings.append(
            f"the patch holds a secret, so it is outside the run: {keep_privately(patch)}. "
            f"{folder.redacted_patch_file.name} is only for reading"
        )
