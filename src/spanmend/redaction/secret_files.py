"""Which of a case's files hold secrets, and which values those are."""

import hashlib
import io
import re
import tarfile
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from posixpath import normpath

from spanmend.redaction.finding import find_secrets
from spanmend.redaction.git_packs import texts_in_pack
from spanmend.redaction.packed_files import NotSearchable, files_inside
from spanmend.redaction.scanned import Scanned
from spanmend.redaction.tokens import find_tokens
from spanmend.redaction.words import is_an_example, looks_random, stands_in
from spanmend.text import looks_generated

_BY_NAME = re.compile(
    r"(^|/)(\.env(\.(?!example|sample|template|dist|defaults?$|schema)[\w.-]+)?|[\w.-]+\.env"
    r"|[._]netrc|\.pgpass|\.git-credentials|\.pypirc|\.htpasswd|\.vault-token|\.?credentials(\.json)?"
    r"|secrets?\.(json|ya?ml|toml)|id_(rsa|dsa|ecdsa|ed25519)|\.docker/config\.json|\.kube/config"
    r"|[^/]+\.(p12|pfx|jks|keystore|kdbx|tfstate|ppk))$"
)
# Passwords in these are mostly examples. In a package only a vendor's token counts, and in a test
# or a manual also a password that looks generated.
_INSTALLED = re.compile(r"(^|/)((site|dist)-packages|node_modules|vendor)/")
_FULL_OF_EXAMPLES = re.compile(
    r"(^|/)(tests?|testing|__tests__|docs?)/|(^|/)test_[^/]*\.py$|[._](test|spec)\.\w+$"
    r"|\.(po|example|sample)$|objects/pack/"
)
_SETTING = re.compile(r"^(?:export )?(\w+=[\"']?([^\s\"']{8,})[\"']?)\s*$", re.MULTILINE)
_OF_THE_SYSTEM = re.compile(r"(usr|s?bin|lib\w*|opt|var)/")
_LOOSE_OBJECT = re.compile(r"(^|/)objects/[0-9a-f]{2}/[0-9a-f]{38,62}$")
_PACK = re.compile(r"(^|/)objects/pack/[^/]+\.pack$")
_LARGEST_PACK = 32 * 1024**2
_PACK_INDEX = re.compile(r"(^|/)objects/pack/[^/]+\.idx$")
_PGPASS = re.compile(r"^[^:\s]+:[\d*]+:[^:\s]+:[^:\s]+:(\S+)$", re.MULTILINE)
_PIECE, _OVERLAP = 8 * 1024**2, 16 * 1024
_LOOSE_NAME_LENGTH = len("objects//") + 40
_LARGEST_PRIVATE_TEXT = 64 * 1024


def find_secret_files(
    archive: tarfile.TarFile, known: Collection[str], *, is_image: bool
) -> set[str]:
    """The names of those that must stay out of a run. `known` are secrets found elsewhere."""
    files = [member for member in archive if member.isreg() and member.size]
    if is_image:
        files = [member for member in files if not _OF_THE_SYSTEM.match(normpath(member.name))]
    private = _private(files)
    has_git = any(_LOOSE_OBJECT.search(m.name) or _PACK_INDEX.search(m.name) for m in files)
    ids = {
        m.name: _id_in_git(b"".join(_pieces(archive, m)))
        for m in files
        if has_git and m.size <= _PIECE and ".git/" not in m.name
    }
    # An object that is a copy of a file is as secret as that file, whose name says more.
    copies = {_loose_name(id) for id in ids.values()}
    searched = {id for name, id in ids.items() if not _INSTALLED.search(name)}
    secret, values = set(), set(known)
    for member in (each for each in files if each.name[-_LOOSE_NAME_LENGTH:] not in copies):
        is_private = member.name in private and not is_image
        if is_private:
            secret.add(member.name)
        with _counting_as_secret(member, secret):
            for path, content in _contents(archive, member, known_objects=searched):
                values.update(found := values_in(path, content, is_private))
                if found or is_secret_by_name(path):
                    secret.add(member.name)
    # Copies of those, in bytecode, a log or a note. An ordinary word would be found by chance.
    sought = [value.encode(errors="replace") for value in values if looks_generated(value)]
    for member in (each for each in files if sought and each.name not in secret):
        with _counting_as_secret(member, secret):
            if any(value in text for _, text in _contents(archive, member) for value in sought):
                secret.add(member.name)
    secret |= _copies_in_git(archive, files, {ids[name] for name in secret & ids.keys()})
    secret |= {name.removesuffix("pack") + "idx" for name in secret if _PACK.search(name)}
    return secret | {each.name for each in archive if each.islnk() and each.linkname in secret}


def is_secret_by_name(path: str) -> bool:
    return bool(_BY_NAME.search(path))


def secrets_of(name: str, content: bytes, is_private: bool) -> list[str]:
    """Give all that is to be hidden if a step prints this withheld file, or a file inside it."""
    found = [*values_in(name, content, is_private), *settings_in(name, content)]
    with suppress(NotSearchable):
        for path, inner in files_inside(name, io.BytesIO(content)):
            found += [*values_in(path, inner), *settings_in(path, inner)]
    return found


def values_in(name: str, content: bytes, is_private: bool = False) -> list[str]:
    """The secrets in a file, so that they are also known when a step prints one by itself."""
    if b"\0" in content[:8192]:
        return []
    text = content.decode(errors="replace")
    is_private = is_private or is_secret_by_name(name)
    is_installed = _INSTALLED.search(name) and not is_private
    spans = find_tokens(Scanned(text)) if is_installed else find_secrets(text)
    values = [text[start:end] for start, end in spans]
    if _FULL_OF_EXAMPLES.search(name) and not is_private:
        values = [value for value in values if looks_generated(value) and not is_an_example(value)]
    if is_private and len(text) <= _LARGEST_PRIVATE_TEXT:
        words = re.findall(r"""[^\s=:'",@]+""", text)
        values += [word for word in words if looks_random(word) or len(words) == 1]
        values += _PGPASS.findall(text)
    return [value for value in values if not stands_in(value)]


def settings_in(name: str, content: bytes) -> list[str]:
    """In a file such as `.env` any setting may be a secret. A value that may also be used in the
    open, such as `production` or `us-east-1`, is hidden only together with its name."""
    settings = _SETTING.findall(content.decode(errors="replace")) if is_secret_by_name(name) else []
    return [
        value if looks_generated(value) and not re.search("[-./:]", value) else setting
        for setting, value in settings
        if not find_secrets(setting) and not stands_in(value)
    ]


@contextmanager
def _counting_as_secret(member: tarfile.TarInfo, secret: set[str]) -> Iterator[None]:
    """Add the file to the secret ones if it turns out that it cannot be searched."""
    try:
        yield
    except NotSearchable:
        secret.add(member.name)


def _contents(
    archive: tarfile.TarFile, member: tarfile.TarInfo, known_objects: Collection[bytes] = ()
) -> Iterator[tuple[str, bytes]]:
    """Give its own pieces and the files that it packs, each with a path."""
    name = normpath(member.name)
    is_of_git = _PACK.search(name) or _LOOSE_OBJECT.search(name)
    for piece in _pieces(archive, member):
        if not is_of_git:
            yield name, piece
        elif _id_in_git(piece) not in known_objects:
            yield name, piece
            yield from files_inside(f"{name}/object", io.BytesIO(piece))
    if not is_of_git and (file := archive.extractfile(member)):
        yield from files_inside(name, file)


def _private(files: list[tarfile.TarInfo]) -> set[str]:
    """Those that only their owner may read. If most are so, it is the umask, and says nothing."""
    private = {member.name for member in files if not member.mode & 0o044}
    return private if 2 * len(private) <= len(files) else set()


def _pieces(archive: tarfile.TarFile, member: tarfile.TarInfo) -> Iterator[bytes]:
    """Its content, in pieces that overlap. Git's objects are unpacked."""
    file = archive.extractfile(member)
    assert file
    if _LOOSE_OBJECT.search(member.name):
        with suppress(zlib.error):
            yield zlib.decompressobj().decompress(file.read(_PIECE), _PIECE).partition(b"\0")[2]
        return
    if _PACK.search(member.name):
        if member.size > _LARGEST_PACK:
            raise NotSearchable
        yield from texts_in_pack(file.read())
        return
    for start in range(0, member.size, _PIECE):
        file.seek(start)
        yield file.read(_PIECE + _OVERLAP)


def _id_in_git(content: bytes) -> bytes:
    return hashlib.sha1(b"blob %d\0%s" % (len(content), content), usedforsecurity=False).digest()


def _loose_name(id: bytes) -> str:
    return f"objects/{id[:1].hex()}/{id[1:].hex()}"


def _copies_in_git(
    archive: tarfile.TarFile, files: list[tarfile.TarInfo], ids: set[bytes]
) -> set[str]:
    """A file that was committed is in the repository too: as an object, or in a pack."""
    loose = {*map(_loose_name, ids)}
    copies = {member.name for member in files if member.name[-_LOOSE_NAME_LENGTH:] in loose}
    for index in (member for member in files if ids and _PACK_INDEX.search(member.name)):
        if any(id in piece for piece in _pieces(archive, index) for id in ids):
            copies.add(index.name.removesuffix("idx") + "pack")
    return copies
