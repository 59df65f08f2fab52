"""What the commands of a session are for, as far as their words show."""

import re
from dataclasses import dataclass
from functools import lru_cache

from tree_sitter import Node

from spanmend.cases.actions import Action, Command
from spanmend.environments.shell.programs import Reach, parsed, script_reach, walk

NOT_RUN = "# Not run, since it would remove the project's tools:"

_WRAPPERS = re.compile(
    r"""(?:(?:g?timeout(?:\ -\S+)*\ \S+ | time | nice | env(?!\ -) | (?:poetry|pipenv|pdm|rye)\ run
    | uv\ run(?:\ --(?:extra|group|with|python|package)\ \S+|\ -\S+)*)\ )*""",
    re.VERBOSE,
)
RUNNER = re.compile(
    r"""(?:\w+=\S*\ )*(?:\S*/)?(?:pytest | py\.test | manage\.py\ test
    | python[\d.]*(?:\ -[uBI]|\ -[WX]\ ?\S+)*
      \ (?:-m\ (?:pytest|unittest(?:\ discover)?)|\S*manage\.py\ test)
    | (?:npm|pnpm|yarn|bun)(?:\ run)?\ t(?:est(?::(?!watch)\S+)?)?
    | (?:(?:npx|bunx|yarn|pnpm(?:\ exec)?)\ )?(?:jest|vitest(?:\ run)?|mocha|ava)
    | (?:node|tsx)(?:\ --\S+)*\ --test | (?:go|cargo|dotnet|deno|mvn|mix|gradlew?|make)\ test
    | make\ check | (?:bundle\ exec\ )?rspec | phpunit | ctest)(?=\ |$)""",
    re.VERBOSE,
)
_INSTALLS = re.compile(
    r"""(?:\S*/)?(?:(?:python[\d.]*\ -m\ |uv\ )?pip[\d.]*\ (?:un)?install | yarn$
    | (?:npm|pnpm|yarn|bun)\ (?:i|install|ci|add|remove|uninstall|update|upgrade)
    | (?:uv|poetry|pdm|pipenv)\ (?:add|remove|sync|lock|install|update)
    | go\ (?:get|mod\ (?:tidy|download)) | cargo\ (?:add|remove|update|fetch)
    | bundle\ install)\b""",
    re.VERBOSE,
)
_TALKS = re.compile(r"git(?: -C \S+)? (?:push|fetch)\b|gh\b(?! (?:pr checkout|repo clone))")
_FETCHES = re.compile(r"git(?: -C \S+)? (?:pull|clone)\b|gh\b|curl|wget")
_PREPARES = re.compile(r"(?:source|\.|export|unset|conda activate|nvm use) |deactivate")
_LEAVES_THE_FILES = re.compile(
    r"git(?: -C \S+)? (?:add|commit|branch|tag|remote|config)\b|curl(?!.* -\S*[oO])"
)
_ONLY_CHECKS = re.compile(
    r"(?!.*(?:fix|write))(?:\S*/|npx )?(?:go (?:vet|build)|mypy|pyright|flake8|pylint|eslint"
    r"|ruff check|golangci-lint run|cargo (?:check|clippy|build)"
    r"|(?:\w+ run|make|just|task) (?:test|lint|typecheck))\b"
)
_DISCARDS = re.compile(r"rm |git (?:checkout (?!-[bB])|restore |reset .*--hard|clean |stash drop)")
_RESTORES = re.compile(r"git (?:checkout|switch|restore|reset|merge|rebase|revert|cherry-pick)\b")
_STASHES = re.compile(r"git stash(?: (?:push|save|-).*)?", re.DOTALL)
_UPDATES = re.compile(r" -(?:u\b|-?(?:\S+-)?update|-fix)|UPDATE")
_IN_A_PROCESS = ("subshell", "command_substitution")


@dataclass(frozen=True)
class Call:
    """One simple command of a script, without its redirections."""

    variables: tuple[str, ...]
    words: tuple[str, ...]
    """As they were typed, but without a program that only starts the real one."""
    at: int
    scope: range
    """The bytes of the script on which its `cd` or `export` has an effect."""

    def __str__(self) -> str:
        return " ".join(self.words)


def calls_in(action: Action) -> tuple[Call, ...]:
    return _calls(action.text) if isinstance(action, Command) else ()


def runs_tests(action: Action) -> bool:
    return any(RUNNER.match(str(call)) for call in calls_in(action))


def installs(action: Action) -> bool:
    return any(_INSTALLS.match(str(call)) for call in calls_in(action))


def discards_work(action: Action) -> bool:
    return any(_DISCARDS.match(str(call)) for call in calls_in(action))


def restores_from_git(action: Action) -> bool:
    """Say whether it may write files whole from the history, whatever they held."""
    return any(_RESTORES.match(str(call)) for call in calls_in(action))


def stashes(action: Action) -> bool:
    return any(_STASHES.fullmatch(str(call)) for call in calls_in(action))


def needing_the_network(action: Action) -> str | None:
    """Give the first words of a call that seldom works without it, such as `git push`."""
    found = (p.match(str(call)) for call in calls_in(action) for p in (_INSTALLS, _TALKS, _FETCHES))
    return next((each[0] for each in found if each), None)


def only_looks(action: Action) -> bool:
    """Say whether it only reads files, runs tests, or talks to a server."""
    return not _updates(action) and _has_only(action, RUNNER, _TALKS)


def may_write_files(action: Action) -> bool:
    """Say whether it may be meant to change the project's own files, other than an installer's."""
    kinds = (RUNNER, _TALKS, _LEAVES_THE_FILES, _ONLY_CHECKS, _INSTALLS)
    return _updates(action) or not _has_only(action, *kinds)


def _updates(action: Action) -> bool:
    """Say whether it has a test runner rewrite what the tests expect."""
    tests = (call for call in calls_in(action) if RUNNER.match(str(call)))
    return any(_UPDATES.search(" ".join((*call.variables, *call.words))) for call in tests)


def _has_only(action: Action, *kinds: re.Pattern[str]) -> bool:
    return isinstance(action, Command) and _rest_only_reads(action.text, kinds)


@lru_cache(maxsize=4096)
def _rest_only_reads(text: str, kinds: tuple[re.Pattern[str], ...]) -> bool:
    """Say whether what is left, once such calls are taken out, is known to change nothing."""
    script = bytearray(text.encode())
    for node in walk(parsed(text)):
        call = str(_call(node) or "")
        has_substitution = re.search(r"`|\$\((?!cat <<)", call)
        if not has_substitution and any(each.match(call) for each in (_PREPARES, *kinds)):
            script[node.start_byte : node.end_byte] = b":".ljust(node.end_byte - node.start_byte)
    return script_reach(script.decode(errors="replace")) == Reach.READS


@lru_cache(maxsize=4096)
def _calls(script: str) -> tuple[Call, ...]:
    return tuple(sorted(filter(None, map(_call, walk(parsed(script)))), key=lambda call: call.at))


def _call(node: Node) -> Call | None:
    if node.type not in ("command", "declaration_command"):
        return None
    parts = [each for each in node.children if not each.type.endswith("_redirect")]
    variables = tuple(
        _text(e) for e in parts if node.type == "command" and e.type == "variable_assignment"
    )
    words = [_text(each) for each in parts[len(variables) :]]
    wrappers = _WRAPPERS.match(" ".join(words))
    holder = node
    while holder.parent and holder.type not in _IN_A_PROCESS:
        holder = holder.parent
    own = words[wrappers[0].count(" ") if wrappers else 0 :]
    return Call(variables, (*own,), node.start_byte, range(node.end_byte, holder.end_byte))


def _text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")
