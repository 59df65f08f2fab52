"""The default search against a brute force, on random runs of real commands.

    python -m tests.truth.differential FOLDER COUNT [AT_ONCE]

The brute force shares only the sandbox. It replays every candidate from the start, and waits for
over a second between steps. Cases mostly sleep, so run many at once. FOLDER gets a file for each
seed, and the same command goes on from those.
"""

import json
import multiprocessing
import random
import shlex
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from spanmend.environments.shell.environment import BASE_VARIABLES
from spanmend.sandboxes.bubblewrap.sandbox import Bubblewrap
from spanmend.sandboxes.protocol import SandboxOptions, Shell
from tests.helpers import repair, shell_case

PYTHON = "python3 -S -c"
IMPORT = f"{PYTHON} 'import m; print(m.V)'"
GIT = "git -c user.name=a -c user.email=a@b"
# A cache that is keyed on whole seconds, in words that spanmend does not know for that.
BUILD = """f=%Y; t=$(stat -c $f in); [ "$t" = "$(cat seen)" ] || cat in >> out; echo $t > seen"""
FAMILIES = {
    "bytecode": (
        "echo V=0 > m.py",
        [
            *("echo V=1 > m.py", "echo V=2 > m.py", "sed -i s/1/3/ m.py", IMPORT),
            *(f"{IMPORT} > out", f"echo V=4 > m.py; {IMPORT} > out"),
            *("sed -i.bak s/[0-4]/5/ m.py", "mv m.py.bak m.py"),
        ],
        f"{IMPORT}; cat out",
    ),
    "make": (
        "echo 0 > in; printf 'out: in\\n\\tcat in >> out\\n' > Makefile",
        ["echo 1 > in", "echo 2 > in", "make -s", "make -s", "touch out", "touch in", "rm -f out"],
        "make -s; cat out",
    ),
    "git": (
        f"echo 0 > f; git init -q --template=; git add f; {GIT} commit -qm 0",
        [
            *("echo 1 > f", "echo 2 > f", "git add f", f"{GIT} commit -qam x"),
            *("git checkout -q f", f"{GIT} stash -q", "git reset -q --hard"),
        ],
        "cat f; git status --short; git diff-index HEAD --name-only; git rev-list --count HEAD",
    ),
    "links": (
        "echo 0 > a; mkdir d",
        ["ln -f a b", "ln -sf a b", "echo 1 >> a", "echo 2 > b", "mv a d/", "cp a b", "rm -f a"],
        "tail -v a b d/a; ls -l a b | cut -d' ' -f1,2",
    ),
    "sparse": (
        ": > s",
        [
            *("truncate -s 1M s", "head -c 1M /dev/zero > s", "cp --sparse=always s t"),
            *("cp --sparse=never s t", "truncate -s 0 s", "mv s t"),
        ],
        "du -k s t; wc -c s t",
    ),
    "pids": (
        "echo 0 > a",
        ["cp a bak.$$", "test -e stop || cp a bak.$$", "touch stop", "rm -f bak.*", "echo 1 > a"],
        "cat bak.* | sort",
    ),
    "seconds": (
        f"echo 0 > in; echo {shlex.quote(BUILD)} > build; chmod +x build",
        ["echo 1 > in", "echo 2 > in", "./build", "./build", "echo 3 > in; ./build"],
        "cat out",
    ),
}
SHELL = Shell(workdir="/app", env={**BASE_VARIABLES, "LANG": "C.UTF-8"}, timeout=120)
LONGEST_SPAN = 1


def end_state(setup, steps, state):
    with closing(Bubblewrap(SandboxOptions())) as sandbox, closing(sandbox.boot()) as machine:
        machine.run("mkdir /app", Shell(workdir="/", env=SHELL.env, timeout=120))
        for step in (setup, *steps):
            machine.run(step, SHELL)
            time.sleep(1.05)
        return machine.run(f"{{ {state}; }} 2>&1", SHELL).output


def draw(seed):
    """A right run, and a wrong one that differs from it in one place and ends otherwise."""
    chance = random.Random(seed)
    setup, commands, state = FAMILIES[family := list(FAMILIES)[seed % len(FAMILIES)]]
    while True:
        right = chance.choices(commands, k=chance.randint(3, 4))
        at = chance.randrange(len(right))
        wrong = right[:at] + chance.choices(commands, k=chance.randint(0, 1))
        wrong += right[at + chance.randint(0, 1) :]
        if wrong != right:
            with ThreadPoolExecutor() as pool:
                wanted, ended = pool.map(lambda run: end_state(setup, run, state), (right, wrong))
            if wanted != ended:
                return family, wrong, right[at], wanted


def brute_force(family, steps, reference, wanted):
    """The least length, with each start that works there."""
    setup, _, state = FAMILIES[family]
    for length in range(LONGEST_SPAN + 1):
        runs = {
            (first + 1, (*steps[:first], *new, *steps[first + length :]))
            for first in range(len(steps) - length + 1)
            for new in ([], [reference])
        }
        distinct = list({run for _, run in runs} - {(*steps,)})
        with ThreadPoolExecutor(len(distinct) or 1) as pool:
            ends = pool.map(lambda run: end_state(setup, run, state), distinct)
            passing = {run for run, end in zip(distinct, ends, strict=True) if end == wanted}
        if starts := sorted({start for start, run in runs if run in passing}):
            return [length, starts]
    return None


def compare(seed):
    family, steps, reference, wanted = draw(seed)
    setup, _, state = FAMILIES[family]
    check = f'[ "$({{ {state}; }} 2>&1; echo .)" = {shlex.quote(wanted)}. ]'
    case = shell_case(*steps, check=check, reference=[reference], setup=[setup], timeout=120)
    with tempfile.TemporaryDirectory() as folder:
        result = repair(Path(folder), case, max_span_length=LONGEST_SPAN)
    found = result.repair and [result.repair.length, [*result.repair.tied_starts]]
    expected = brute_force(family, steps, reference, wanted)
    is_certain = bool(result.search and result.search.exhaustive)
    return {
        "seed": seed,
        "agrees": found == expected and is_certain,
        "found": found,
        "expected": expected,
        "snapshots_misled": result.snapshots_misled,
        "finding": result.finding,
        "case": case,
    }


def compare_once(file):
    if not file.exists():
        (draft := file.with_suffix(".draft")).write_text(json.dumps(compare(int(file.stem))))
        draft.replace(file)
    return json.loads(file.read_text())


def main(folder, count, at_once=32):
    Path(folder).mkdir(exist_ok=True)
    files = [Path(folder, f"{seed}.json") for seed in range(int(count))]
    with ProcessPoolExecutor(int(at_once), multiprocessing.get_context("spawn")) as pool:
        results = list(pool.map(compare_once, files))
    wrong = [each["seed"] for each in results if not each["agrees"]]
    repaired, misled = (sum(bool(e[key]) for e in results) for key in ("found", "snapshots_misled"))
    print(f"{len(results) - len(wrong)} of {len(results)} agree; {repaired} have a repair")
    print(f"Snapshots misled in {misled}. Seeds that disagree: {wrong}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
