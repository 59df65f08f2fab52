"""Do a run's database and reports still say what its sealed files say?"""

import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from spanmend.files import file_digest
from spanmend.records.folder import RunFolder
from spanmend.records.verification import LINE_ENDS, has_other_line_ends
from spanmend.reports.run_report import write_reports
from spanmend.sql.database import describe_content


def disagreements(run: RunFolder, files: Sequence[Path]) -> Iterator[str]:
    """Rebuilds them elsewhere, and compares. The run folder is not written to."""
    if not files:
        return
    with tempfile.TemporaryDirectory() as folder:
        rebuilt = RunFolder(Path(folder))
        for source in (run.manifest_file, run.inputs, run.path / "cases", run.path / "shards"):
            (rebuilt.path / source.name).symlink_to(source.absolute())
        write_reports(rebuilt)
        for path in files:
            read = describe_content if path == run.database else Path.read_bytes
            if read(path) == read(right := rebuilt.path / path.name):
                continue
            if has_other_line_ends(path, file_digest(right)):
                yield f"{path}: {LINE_ENDS}"
            else:
                yield f"{path}: it disagrees with the sealed files; remove it, and run `report`"
