"""Actions as bash."""

from shlex import quote

from spanmend.cases.actions import Action, Command, FileEdit
from spanmend.errors import EnvironmentFailure

# The dot keeps trailing newlines, which command substitution would strip.
_REPLACE_ONCE = """\
text=$(cat -- "$path" && echo .) || exit 1
text=${text%.}; before=${text%%"$old"*}; after=${text:${#before}+${#old}}
[[ $text == *"$old"* && $after != *"$old"* ]] ||
  { echo "$path: the text to replace must occur exactly once"; exit 1; }
printf %s "$before$new$after" > "$path"
"""
_WRITE = 'mkdir -p -- "$(dirname -- "$path")" && printf %s "$new" > "$path"\n'


def as_command(action: Action) -> str:
    if isinstance(action, Command):
        return action.text
    if isinstance(action, FileEdit):
        names = f"path={quote(action.path)} old={quote(action.old)} new={quote(action.new)}"
        return f"(\n{names}\n{_REPLACE_ONCE if action.old else _WRITE})"
    raise EnvironmentFailure(f"a shell cannot run an action of kind {action.kind}")
