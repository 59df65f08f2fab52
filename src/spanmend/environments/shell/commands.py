"""Actions as bash."""

from shlex import join, quote

from spanmend.cases.actions import Action, Command, FileEdit, FileEdits, LineEdit, Patch
from spanmend.environments.shell.apply_patch import patch_script
from spanmend.errors import EnvironmentFailure

# The C locale makes lengths count bytes, and lets text through that is not valid UTF-8.
# A file is rewritten in place, so that it keeps its mode and its links.
_FILES = r"""LC_ALL=C
refuse() { printf '%s: %s\n' "$path" "$1"; exit 1; }
load() {
  [[ -f $path && -r $path ]] || refuse 'no such file'
  if IFS= read -r -d '' text < "$path"; then refuse 'not a text file'; fi
}
save() { mkdir -p -- "$(dirname -- "$path")" && printf %s "$text" > "$path" || exit 1; }
"""

# Bash's pattern removal is quadratic, so it is shown a small window at a time. The count at the
# end also keeps trailing newlines, which command substitution would strip.
# File tools show CRLF as LF, so that is what the agent asked to replace. New lines get CRLF.
_REPLACE = r"""substitute() {
  local rest= chunk before found=0
  while IFS= read -r -N $((1024 + ${#1})) chunk || [[ $chunk ]]; do
    rest+=$chunk
    while [[ $rest == *"$1"* ]]; do
      before=${rest%%"$1"*}; rest=${rest:${#before}+${#1}}; found=$((found + 1))
      printf %s "$before$2"
    done
    if ((${#rest} > ${#1})); then printf %s "${rest::-${#1}}"; rest=${rest: -${#1}}; fi
  done
  printf '%s %20d' "$rest" "$found"
}
substituted() { out=$(printf %s "$1" | substitute "$2" "$3"); n=$((${out: -20})); out=${out::-21}; }
replace() {
  local old=$2 new=$3 out n
  if [[ $text != *"$old"* && $text == *$'\r\n'* ]] ||
    [[ ${text::4096} == *$'\r\n'* && $old != *$'\n'* && $old$new != *$'\r'* ]]; then
    substituted "$old" $'\n' $'\r\n'; old=$out
    substituted "$new" $'\n' $'\r\n'; new=$out
  fi
  substituted "$text" "$old" "$new"; text=$out
  [[ $n == 1 || $n != 0 && $1 != 'exactly once' ]] || refuse "the text to replace must occur $1"
}
"""

# As in Python's split, a final newline is followed by an empty line, which no count takes away.
_SPLICE = r"""splice() {
  local from=$(($1 - 1)) to=$(($1 - 1 + $2)) lines; shift 2
  mapfile -t lines < "$path"
  ((to <= ${#lines[@]})) || to=$((from > ${#lines[@]} ? from : ${#lines[@]}))
  [[ $text && ${text: -1} != $'\n' ]] || lines+=('')
  ((from <= ${#lines[@]})) || refuse "it has no line $((from + 1))"
  text=$(printf '%s\n' "${lines[@]::from}" "$@" "${lines[@]:to}"; echo .); text=${text::-2}
}
"""


def as_command(action: Action) -> str:
    """An edit that does not fit the file exits 1 and changes nothing."""
    match action:
        case Command():
            return action.text
        case FileEdit():
            return _edits(action)
        case FileEdits():
            return _edits(*action.edits)
        case LineEdit():
            lines = action.new.removesuffix("\n").split("\n") if action.new else []
            splice = join(["splice", str(action.first), str(action.count), *lines])
            return _on_file(action.path, f"{_SPLICE}load\n{splice}\n")
        case Patch():
            return f"(\n{_FILES}{patch_script(action.text)})"
    raise EnvironmentFailure(f"a shell cannot run an action of kind {action.kind}")


def _edits(*edits: FileEdit) -> str:
    script = _REPLACE if any(edit.old for edit in edits) else ""
    script += "load\n" if edits[0].old else ""
    for edit in edits:
        times = "at least once" if edit.every else "exactly once"
        replace = ["replace", times, edit.old, edit.new]
        script += f"{join(replace)}\n" if edit.old else f"text={quote(edit.new)}\n"
    return _on_file(edits[0].path, script)


def _on_file(path: str, script: str) -> str:
    return f"(\n{_FILES}path={quote(path)}\n{script}save\n)"
