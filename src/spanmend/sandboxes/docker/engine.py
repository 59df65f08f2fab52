"""The Docker engine that DOCKER_HOST or the current context names, and its images."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Self

import docker
from docker.errors import APIError, DockerException, ImageNotFound
from docker.utils import parse_repository_tag

from spanmend.errors import EnvironmentFailure
from spanmend.sandboxes.image_archive import image_of
from spanmend.sandboxes.protocol import Image

_SECONDS_TO_ANSWER = 600
_SECONDS_BETWEEN_PROGRESS = 5
_log = logging.getLogger(__name__)


@contextmanager
def failing_as(what: str) -> Iterator[None]:
    try:
        yield
    except APIError as error:
        raise EnvironmentFailure(f"{what}: {error.explanation or error}") from None
    except (DockerException, OSError) as error:
        raise EnvironmentFailure(f"{what}: {error}") from None


class Engine:
    def __init__(self) -> None:
        with failing_as("no Docker engine answers (start Docker, or set DOCKER_HOST)"):
            self.api = docker.from_env(timeout=_SECONDS_TO_ANSWER).api

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.api.close()

    def image(self, name: str) -> Image:
        """Pulled, if the engine lacks it."""
        with failing_as(f"the image {name} is not available"):
            try:
                described = self.api.inspect_image(name)
            except ImageNotFound:
                self._pull(name)
                described = self.api.inspect_image(name)
        return image_of(described["Id"], described.get("Config"))

    def save(self, digest: str, target: IO[bytes]) -> None:
        with failing_as("Docker could not hand over the image"):
            target.writelines(self.api.get_image(digest))
            target.flush()

    def _pull(self, name: str) -> None:
        _log.info("pulling %s", name)
        repository, tag = parse_repository_tag(name)
        layers: dict[str, tuple[int, int]] = {}
        told = time.monotonic()
        for event in self.api.pull(repository, tag or "latest", stream=True, decode=True):
            if "error" in event:
                raise DockerException(event["error"])
            if event.get("status") == "Downloading":
                detail = event.get("progressDetail", {})
                layers[event["id"]] = detail.get("current", 0), detail.get("total", 0)
            if time.monotonic() - told > _SECONDS_BETWEEN_PROGRESS:
                told = time.monotonic()
                done, total = (sum(each[n] for each in layers.values()) / 1e6 for n in (0, 1))
                _log.info("pulling %s: %.0f of %.0f MB", name, done, total)
        _log.info("pulled %s", name)
