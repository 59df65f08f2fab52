"""Patches in the format of Codex's apply_patch: parsed here, and applied by bash."""

import re
from collections.abc import Iterator
from shlex import join, quote

_HEADER = re.compile(r"\*\*\* (Add|Delete|Update) File: (.+)")
_LINE_NUMBER = re.compile(r"@@ -(\d{1,9})(,\d+)? \+[\d,]+ @@")
_PLAIN = {
    "-": "\u2010\u2011\u2012\u2013\u2014\u2015\u2212",
    "'": "\u2018\u2019\u201a\u201b",
    '"': "\u201c\u201d\u201e\u201f",
    " ": "".join(map(chr, (0xA0, *range(0x2002, 0x200B), 0x202F, 0x205F, 0x3000))),
}
_MAKE_PLAIN = "; ".join(
    f"key=${{key//{each}/\\{plain}}}" for plain, fancy in _PLAIN.items() for each in fancy
)

# Nothing is written until every hunk has found its place. `seek` tries ever looser comparisons:
# exact, without trailing space, without leading space either, and with plain punctuation.
# Like Codex, `close` drops a blank last line.
_APPLY = r"""declare -A staged=(); gone=()
loosen() {
  key=$2
  if (($1 > 2)) && [[ $key == *[^\ -~]* ]]; then MAKE_PLAIN; fi
  while (($1 > 0)) && [[ $key == *[[:space:]] ]]; do key=${key::-1}; done
  if (($1 > 1)) && [[ $key == [[:space:]]* ]]; then key=${key#"${key%%[![:space:]]*}"}; fi
}
seek() {
  local level line wanted i from=$at last=$((${#lines[@]} - $# + 1))
  (($1 && last >= 0)) && from=$last; shift
  found=$from; (($#)) || return 0
  for level in 0 1 2 3; do
    wanted=() found=$((from - 1))
    for line; do loosen $level "$line"; wanted+=("$key"); done
    for line in "${lines[@]:from}"; do
      ((++found <= last)) || break
      [[ $line == *"$wanted"* || $level == 3 && $line == *[^\ -~]* ]] || continue
      for ((i = 0; i < $#; i++)); do
        loosen $level "${lines[found + i]}"; [[ $key == "${wanted[i]}" ]] || continue 2
      done
      return 0
    done
  done
  return 1
}
open() {
  path=$1 at=0 kept=0 out=() appended=()
  if [[ ${staged[$path]+yes} ]]; then mapfile -t lines < <(printf %s "${staged[$path]}")
  else load; mapfile -t lines < "$path"; fi
}
keep() { out+=("${lines[@]:kept:$1 > kept ? $1 - kept : 0}"); }
context() { seek 0 "$1" || refuse "cannot find the context: $1"; at=$((found + 1)); }
hunk() {
  if ((${#old[@]} == 0)); then appended+=("${new[@]}"); return; fi
  if ! seek "$1" "${old[@]}"; then
    [[ ! ${old[-1]} ]] || refuse "cannot find the lines from: ${old[0]}"
    unset 'old[-1]'
    if ((${#new[@]})) && [[ ! ${new[-1]} ]]; then unset 'new[-1]'; fi
    seek "$1" "${old[@]}" || refuse "cannot find the lines from: ${old[0]}"
  fi
  keep $found; out+=("${new[@]}"); at=$((found + ${#old[@]})) kept=$at
}
close() {
  keep ${#lines[@]}
  if ((${#out[@]})) && [[ ! ${out[-1]} ]]; then unset 'out[-1]'; fi
  out+=("${appended[@]}")
  text=$( ((${#out[@]})) && printf '%s\n' "${out[@]}"; echo .)
  [[ $1 == "$path" ]] || delete "$path"
  add "$1" "${text%.}"
}
add() { path=$1; [[ ! -d $path ]] || refuse 'it is a folder'; staged[$path]=$2; }
delete() {
  path=$1; [[ -f $path || ${staged[$path]+yes} ]] || refuse 'no such file'
  gone+=("$path"); unset 'staged[$path]'
}
""".replace("MAKE_PLAIN", _MAKE_PLAIN)
_COMMIT = """\
rm -f -- "${gone[@]}" || exit 1
for path in "${!staged[@]}"; do text=${staged[$path]}; save; done
"""


def patch_script(patch: str) -> str:
    """For a shell that has `refuse`, `load` and `save`."""
    try:
        return "\n".join([_APPLY, *_files(patch), _COMMIT])
    except ValueError as error:
        return f"path='invalid patch'; refuse {quote(str(error))}\n"


def files_in(patch: str) -> list[tuple[str, str, list[str]]]:
    """Give each file's verb, path and lines. Raises ValueError for a text that is no patch."""
    lines = re.split(r"\r?\n", patch.strip())
    if lines[0].startswith("<<") and lines[-1].endswith("EOF") and len(lines) > 3:
        lines = lines[1:-1]
    if (lines[0].strip(), lines[-1].strip()) != ("*** Begin Patch", "*** End Patch"):
        raise ValueError("it must start with *** Begin Patch and end with *** End Patch")
    files: list[tuple[str, str, list[str]]] = []
    for line in lines[1:-1]:
        # Within an update, a leading space marks a line of context.
        in_update = files and files[-1][0] == "Update"
        if header := _HEADER.fullmatch(line.rstrip() if in_update else line.strip()):
            files.append((header[1], header[2], []))
        elif files:
            files[-1][2].append(line)
        else:
            raise ValueError(f"{line!r} names no file")
    if not files:
        raise ValueError("it changes no file")
    return files


def _files(patch: str) -> Iterator[str]:
    for verb, path, body in files_in(patch):
        if verb == "Update":
            yield from _update(path, body)
        elif verb == "Add" and all(line.startswith("+") for line in body):
            yield join(["add", path, "".join(f"{line[1:]}\n" for line in body)])
        elif body:
            raise ValueError(f"{path}: a line does not belong under {verb} File")
        else:
            yield join(["delete", path])


def _update(path: str, body: list[str]) -> Iterator[str]:
    target = path
    if body and body[0].startswith("*** Move to: "):
        target = body.pop(0).removeprefix("*** Move to: ").strip() or path
    elif not any(body):
        raise ValueError(f"{path}: the update is empty")
    yield join(["open", path])
    hunk: list[str] = []
    for line in [*body, "@@"]:
        at_end = line.rstrip() == "*** End of File"
        if not at_end and not line.startswith("@@"):
            if line[:1] not in " +-":
                raise ValueError(f"{path}: {line!r} starts with none of space, + and -")
            hunk.append(line)
            continue
        if any(hunk):
            old, new = (join(each[1:] for each in hunk if each[:1] != sign) for sign in "+-")
            yield f"old=({old}) new=({new}); hunk {int(at_end)}"
        hunk = []
        if numbered := _LINE_NUMBER.fullmatch(line):
            yield f"at={max(int(numbered[1]) - 1, 0)}"
        elif not at_end and line[3:]:
            yield join(["context", line[3:]])
    yield join(["close", target])
