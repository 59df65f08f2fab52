"""Build a case's Dockerfile on the engine, once for each content of its folder."""

import io
import logging
import re
import tarfile
import tempfile
import time
from collections.abc import Generator
from contextlib import ExitStack, closing, suppress
from pathlib import Path, PurePosixPath
from typing import IO

from docker.errors import APIError, ImageNotFound
from docker.utils.build import Pattern
from docker.utils.fnmatch import fnmatchcase
from urllib3.exceptions import HTTPError

from spanmend.cases.archives import content_digest, copy_members
from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.docker import dockerfile
from spanmend.sandboxes.docker.engine import Engine, failing_as
from spanmend.sandboxes.image_archive import DOCKERFILE, clean_name
from spanmend.sandboxes.image_cache import locked
from spanmend.sandboxes.protocol import SandboxOptions
from spanmend.text import last_lines

REPOSITORY = "spanmend-build"
_LONGEST_BUILD = 3600
"""In seconds."""
_KEPT_CHARACTERS = 1000
_IGNORE_FILE = ".dockerignore"
_FAILED = "the Dockerfile could not be built"
_YOURSELF = "build the image yourself and give it as --image"
_WITHOUT_BUILDKIT = f"spanmend builds without BuildKit, so {_YOURSELF}"
_NEEDS_BUILDKIT = re.compile(r"BuildKit|unknown flag", re.IGNORECASE)
_STEP = re.compile(r"Step (\d+)/(\d+) :")
_OF_THE_BUILDER = re.compile(r"Step \d| ---> |Removing intermediate container")
_COLOUR = re.compile(r"\x1b\[\d*m")
_log = logging.getLogger(__name__)


def built(context: Path, options: SandboxOptions) -> str:
    """Return the id of the image that a tar file with a Dockerfile gives.

    A build without the network may succeed and yet lack something, so it never stands in for one
    with the network. One with the network serves every later run.
    """
    digest = content_digest(context)
    tags = [f"{REPOSITORY}:{digest}"]
    tags += [] if options.allow_network else [f"{REPOSITORY}:{digest}-offline"]
    with _engine() as engine, failing_as(_FAILED), locked(f"build-{digest}"):
        for tag in tags:
            with suppress(ImageNotFound):
                return str(engine.api.inspect_image(tag)["Id"])
        with tempfile.TemporaryFile() as sent:
            text = _write_context(context, sent)
            if instruction := dockerfile.here_document_in(text):
                raise EnvironmentFailure(
                    f"{_FAILED}: `{instruction[:200]}` has a here-document. {_WITHOUT_BUILDKIT}"
                )
            if not options.allow_network:
                _refuse_downloads(engine, text)
            sent.seek(0)
            _build(engine, sent, tags[-1], options)
        return str(engine.api.inspect_image(tags[-1])["Id"])


def _engine() -> Engine:
    try:
        return Engine()
    except EnvironmentFailure:
        raise EnvironmentFailure(
            "the image is built from a Dockerfile, and no Docker engine answers. Start Docker or "
            "set DOCKER_HOST; or build it elsewhere and give what `docker save` writes as --image; "
            "or give --image host to run on this machine's programs instead"
        ) from None


def _write_context(context: Path, target: IO[bytes]) -> str:
    """Write what .dockerignore leaves, which is a client's job, and return the Dockerfile's text.

    The Dockerfile is written as one plain file, so the engine builds the very text that was read.
    """
    with tarfile.open(context) as whole, tarfile.open(fileobj=target, mode="w") as sent:
        members = {clean_name(member.name): member for member in whole}
        content = _content(whole, members[DOCKERFILE])
        ignored = _content(whole, members[_IGNORE_FILE]) if _IGNORE_FILE in members else b""
        lines = [line.strip() for line in ignored.decode("utf-8-sig", "replace").splitlines()]
        patterns = [Pattern(line) for line in lines if line and not line.startswith("#")]
        original = members.pop(DOCKERFILE)
        kept = (each for name, each in members.items() if not _is_ignored(name, patterns))
        copy_members(whole, kept, sent)
        plain = tarfile.TarInfo(DOCKERFILE)
        plain.size, plain.mode, plain.mtime = len(content), original.mode, original.mtime
        sent.addfile(plain, io.BytesIO(content))
    return content.decode(errors="replace")


def _content(archive: tarfile.TarFile, member: tarfile.TarInfo) -> bytes:
    with suppress(KeyError, RecursionError):  # a link to nothing in the folder, or to itself
        if file := archive.extractfile(member):
            return file.read()
    raise EnvironmentFailure(f"{_FAILED}: {member.name} is no file of its folder")


def _is_ignored(name: str, patterns: list[Pattern]) -> bool:
    """The last pattern that matches the path or one of its folders decides. The SDK's own matcher
    is not used, since it ignores case and Docker does not."""
    paths = [name, *map(str, PurePosixPath(name).parents[:-1])]
    for pattern in reversed(patterns):
        if any(fnmatchcase(path, pattern.cleaned_pattern) for path in paths):
            return not pattern.exclusion and name != _IGNORE_FILE
    return False


def _refuse_downloads(engine: Engine, text: str) -> None:
    try:
        dockerfile.refuse_urls(text)
        for base in list(dockerfile.base_images(text)):
            described = engine.api.inspect_image(engine.image(base.name).digest)
            # For another platform the engine would fetch another image than this one.
            if base.platform not in (None, f"linux/{described.get('Architecture')}"):
                raise dockerfile.Download(base.instruction)
            for trigger in (described.get("Config") or {}).get("OnBuild") or []:
                dockerfile.refuse_urls(trigger)
    except dockerfile.Download as download:
        raise EnvironmentFailure(
            f"{_FAILED}: `{str(download)[:200]}` may download files, and a build has the network "
            f"only with --allow-network. Add that, or {_YOURSELF}"
        ) from None


def _build(engine: Engine, context: IO[bytes], tag: str, options: SandboxOptions) -> None:
    _log.info("building the Dockerfile as %s", tag)
    deadline, printed = time.monotonic() + _LONGEST_BUILD, ""
    try:
        with closing(_events(engine, context, tag, options)) as events:
            for event in events:
                if error := event.get("error"):
                    raise _failure(printed, error, options)
                if time.monotonic() > deadline:
                    raise TimeoutError
                if step := _STEP.match(text := event.get("stream", "")):
                    _log.info("building the Dockerfile: step %s of %s", *step.groups())
                if not _OF_THE_BUILDER.match(text):
                    printed = (printed + _COLOUR.sub("", text))[-_KEPT_CHARACTERS:]
    except APIError as refusal:
        raise _failure("", str(refusal.explanation), options) from None
    except (TimeoutError, HTTPError) as error:
        late = time.monotonic() > deadline
        why = f"it took over {_LONGEST_BUILD} seconds; {_YOURSELF}" if late else error
        raise EnvironmentFailure(f"{_FAILED}: {why}") from None


def _events(
    engine: Engine, context: IO[bytes], tag: str, options: SandboxOptions
) -> Generator[dict[str, str], None, None]:
    """Start the build, and yield what the engine says. Closing the generator stops the build."""
    memory = round(options.max_memory * 1024**3)
    with ExitStack() as responses:
        # The engine stops when its client hangs up, and the SDK has no other way to do that.
        engine.api.hooks["response"].append(lambda answer, **_: responses.enter_context(answer))
        responses.callback(engine.api.hooks["response"].pop)
        yield from engine.api.build(
            fileobj=context,
            custom_context=True,
            tag=tag,
            network_mode="host" if options.allow_network else "none",
            container_limits={"memory": memory, "memswap": memory},
            nocache=True,  # The engine's cache does not tell whether a step had the network.
            use_config_proxy=False,  # A proxy's address may hold the user's password.
            rm=True,
            forcerm=True,
            timeout=_LONGEST_BUILD,
            decode=True,
        )


def _failure(printed: str, error: str, options: SandboxOptions) -> EnvironmentFailure:
    said = " | ".join(filter(None, [last_lines(printed), last_lines(error)]))
    if _NEEDS_BUILDKIT.search(error):
        said += f". {_WITHOUT_BUILDKIT}"
    elif "non-zero code" in error and not options.allow_network:
        said += ". It had no network; see --allow-network"
    return EnvironmentFailure(f"{_FAILED}: {said}")
