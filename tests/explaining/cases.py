"""Small cases whose checks name their tests, and start no Python."""

from shlex import quote

from tests.helpers import shell_case


def junit_check(**conditions):
    """Each test passes if its bash condition holds."""
    lines = [
        f"if ( {condition} ) &>/dev/null; then r=; else r={quote(f'<failure message={name!r}/>')}; "
        f"bad=1; fi; echo \"<testcase name='{name}'>$r</testcase>\""
        for name, condition in conditions.items()
    ]
    report = "\n".join(["bad=0; { echo '<s>'", *lines, "echo '</s>'; } > /tmp/r.xml; exit $bad"])
    return {"command": report, "junit": "/tmp/r.xml"}


def numbers(count):
    """A setup command that writes the lines `line 1` to `line COUNT` to f."""
    return f"seq -f 'line %g' {count} > f"


def has(line, file="f"):
    return f"grep -qx {quote(line)} {file}"


def with_tests(*steps, tests, **more):
    return shell_case(*steps, check=junit_check(**tests), **more)


def causes(result):
    return [(each.kind, each.path, each.line, each.steps) for each in result.explanation.causes]


def broke(result):
    return {each.step: each.tests for each in result.explanation.broke}
