"""Input that is too large, too deep, too noisy, wrongly encoded or packed."""

import gzip
import io
import json
import os
import tarfile
import tracemalloc
import zipfile
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

import pytest
import zstandard

from spanmend.base import digest_of
from spanmend.cases.case import NotReplayed
from spanmend.cli.importing import print_cases
from spanmend.errors import InputError
from spanmend.fixing.prompts import Templates
from spanmend.importers import contents, documents, files
from spanmend.importers.case_json import case_digest, json_pieces
from spanmend.importers.inputs import read_inputs
from spanmend.importers.overrides import Overrides
from spanmend.settings.questions_file import read_questions
from tests.helpers import cli, parse, shell_case
from tests.importers import test_claude_code as claude
from tests.importers import test_codetracebench as codetracebench
from tests.importers import test_inspect as inspect
from tests.importers import test_tasks as tasks
from tests.importers.reading import read, read_path

MIB = 1024**2
CASE = json.dumps(shell_case("ls"))
DEEP = "[" * 5000 + "]" * 5000


def lines_of(values):
    return "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values).encode()


def save(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def problem_of(path):
    (rejected,) = read_path(path)
    assert (rejected.where.startswith(str(path)), rejected.harmless) == (True, False)
    return rejected.problem


def zipped(members):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return packed.getvalue()


def eval_file(sample):
    header = json.dumps({"eval": {"task": "sums"}})
    return zipped({"header.json": header, "samples/7_epoch_1.json": sample})


def with_harbor_task(folder, name, content):
    save(folder / "task/tests/test.sh", "true")
    save(folder / "task" / name, content)
    overrides = Overrides(task=[str(folder / "task")])
    (found,) = read_inputs([save(folder / "case.json", CASE)], overrides=overrides)
    return found


@contextmanager
def memory_below(size):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < size
    finally:
        tracemalloc.stop()


LONG = "x" * 100_000
MERGES = "".join(f"m{n + 1}: &m{n + 1} {{<<: [*m{n}, *m{n}]}}\n" for n in range(40))
ALIAS_BOMBS = {
    "values": f"a: &a {LONG}\nb: [{'*a,' * 700}]",
    "keys": f"a: &a {LONG}\nb: [{'{*a : 1},' * 700}]",
    "merge keys": f"m0: &m0 {{a: 1}}\n{MERGES}",
    "documents": f"---\na: &a {LONG}\nb: [{'*a,' * 400}]\n" * 2,
}


@pytest.mark.parametrize("kind", ALIAS_BOMBS)
def test_aliases_that_expand_hugely_are_refused(tmp_path, kind):
    path = save(tmp_path / "a.yaml", ALIAS_BOMBS[kind])
    assert problem_of(path) == "its aliases expand to more than 64 MiB"
    with pytest.raises(InputError, match=r"a\.yaml: its aliases expand"):
        read_questions(path)


def test_aliases_and_merge_keys_within_the_limit_are_read(tmp_path):
    text = "- &a {id: a, environment: {kind: shell}, steps: [{action: ls}]}\n- {<<: *a, id: b}"
    first, second = read_path(save(tmp_path / "a.yaml", text))
    assert second == first.model_copy(update={"id": "b"})


def test_a_config_file_past_a_limit_ends_with_status_2(tmp_path):
    config = save(tmp_path / "config.yaml", ALIAS_BOMBS["merge keys"])
    ran = cli("replay", "--no-prefect", "--config", config, cwd=tmp_path)
    assert ran.stderr == f"error: {config}: its aliases expand to more than 64 MiB\n"
    assert ran.returncode == 2


def test_a_yaml_key_that_is_a_list_is_not_expanded(tmp_path):
    path = save(tmp_path / "a.yaml", f"a: &a {LONG}\n? [{'*a,' * 700}]\n: 1")
    with memory_below(10 * MIB):
        assert problem_of(path) == "the name of a field should be text (line 2)"


def test_a_yaml_value_that_does_not_fit_its_tag_is_refused(tmp_path):
    assert "does not fit its tag" in problem_of(save(tmp_path / "a.yaml", "a: !!bool perhaps"))


DEEP_FILES = {
    "a.json": DEEP,
    "a.jsonl": f'{{"a": {DEEP}}}',
    "a.yaml": "- " * 5000 + "a",
    "aliases.yaml": "- &a0 []\n" + "".join(f"- &a{n + 1} [*a{n}]\n" for n in range(400)),
    "in-text.jsonl": lines_of([{**claude.TASK, "message": f'{{"a": {DEEP}}}'}]),
    "a.eval": eval_file(DEEP),
}


@pytest.mark.parametrize("name", DEEP_FILES)
def test_deep_nesting_is_refused(tmp_path, name):
    assert problem_of(save(tmp_path / name, DEEP_FILES[name])).endswith("nested too deeply")


def test_a_file_of_settings_may_nest_300_levels(tmp_path):
    path = tmp_path / "config.json"
    assert documents.read_value(save(path, "[" * 300 + "1" + "]" * 300))
    with pytest.raises(InputError, match=r"config\.json: nested too deeply"):
        documents.read_value(save(path, "[" * 301 + "1" + "]" * 301))


@pytest.mark.parametrize("place", ["task", "arguments"])
def test_a_case_that_is_read_can_be_written(tmp_path, place):
    def nested(depth):
        deep = json.loads('{"a":' * depth + "1" + "}" * depth)
        given = {"task": {}, "arguments": {}} | {place: deep}
        action = {"kind": "tool_call", "name": "f", "arguments": given["arguments"]}
        environment = {"kind": "tau2", "domain": "retail", "task": given["task"]}
        return {"id": "a", "environment": environment, "steps": [{"action": action}]}

    assert read(tmp_path, nested(250))[0].model_dump_json().count('{"a":') == 250
    assert read(tmp_path, nested(251))[0].problem == "nested too deeply"


def test_deep_nesting_in_an_instance_s_list_of_tests_is_refused(tmp_path):
    path = save(tmp_path / "task.json", json.dumps(tasks.INSTANCE | {"FAIL_TO_PASS": DEEP}))
    with pytest.raises(InputError, match=r"task\.json: nested too deeply"):
        Overrides(task=[str(path)])


DEEP_TOML = {
    "arrays": f"a = {DEEP}",
    "inline tables": f"a = {'{a = ' * 5000}1{'}' * 5000}",
    "dotted keys": f"{'a.' * 5000}a = 1",
    "quoted keys": "b = 1\n" + '"a\\"" . \'b.\' . ' * 2500 + "a = 1",
    "a table's name": f"[[{'a.' * 5000}a]]",
    "keys in an inline table": f"a = {{b = 1, {'a.' * 5000}a = 1}}",
}


@pytest.mark.parametrize("kind", DEEP_TOML)
def test_deep_toml_is_refused(tmp_path, kind):
    rejected = with_harbor_task(tmp_path, "task.toml", DEEP_TOML[kind])
    assert rejected.problem.startswith(f"{tmp_path}/task/task.toml: nested too deeply")


def test_dots_in_toml_s_values_are_not_taken_for_keys(tmp_path):
    text = f"verifier.timeout_sec = 9\na = [{'1.5, ' * 99}]\nb = '{'It ends. ' * 99}'"
    assert with_harbor_task(tmp_path, "task.toml", text)[1].check.timeout == 9


@pytest.mark.parametrize(
    "name", ["a.jsonl.gz", "a.jsonl.zst", "a.eval", "members.eval", "manifest.json"]
)
def test_a_file_that_unpacks_hugely_is_refused_in_little_memory(tmp_path, monkeypatch, name):
    monkeypatch.setattr(contents, "ANY_EXPANSION_BYTES", MIB)
    filler = " " * MIB
    codetracebench.pack(tmp_path, {"a.traj.json": filler * 8})
    content = {
        "a.jsonl.gz": lambda: gzip.compress(filler.encode()) * 20,
        "a.jsonl.zst": lambda: zstandard.compress(filler.encode() * 20),
        "a.eval": lambda: eval_file(filler * 8),
        "members.eval": lambda: zipped({f"{number}.json": filler for number in range(8)}),
        "manifest.json": lambda: json.dumps(codetracebench.SAMPLE),
    }[name]()
    read(tmp_path, claude.SAMPLE)  # so that the importers are loaded before the measurement
    with memory_below(7 * MIB):
        assert "more than 500 times its size" in problem_of(save(tmp_path / name, content))


def test_an_archive_s_header_counts_towards_what_it_unpacks_to(tmp_path, monkeypatch):
    monkeypatch.setattr(contents, "ANY_EXPANSION_BYTES", MIB)
    header = tarfile.TarInfo("a" * 4 * MIB).tobuf(tarfile.GNU_FORMAT)
    save(tmp_path / codetracebench.ARCHIVE, zstandard.compress(header))
    assert "more than 500 times" in read(tmp_path, codetracebench.SAMPLE)[0].problem


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_file_past_the_limits_gives_no_case(tmp_path, monkeypatch, name):
    content = f"{CASE}\n".encode() * 20
    path = save(tmp_path / name, gzip.compress(content) if name.endswith(".gz") else content)
    monkeypatch.setattr(documents, "MAX_LINES", 20)
    assert len(read_path(path)) == 20
    monkeypatch.setattr(documents, "MAX_LINES", 19)
    assert problem_of(path) == "it has more than 19 lines; split it"
    monkeypatch.setattr(contents, "MAX_FILE_BYTES", len(content) - 1)
    assert problem_of(path) == "it holds more than 1 GiB; split it"


def use_importer(monkeypatch, cases):
    class Plugin:
        def recognises(self, document):
            return True

        def cases(self, log):
            return cases()

    monkeypatch.setattr(files, "_importers", lambda: {"plugin": Plugin()})


def test_any_importer_s_warnings_are_capped(tmp_path, monkeypatch):
    warnings = ["w" * MIB, *(f"warning {number}" for number in range(2, 1001))]
    tools = [NotReplayed(tool=f"t{n}", why="changes nothing", count=2) for n in range(60)]
    tools.append(NotReplayed(tool="browser", why="cannot be replayed", count=3))
    noisy = parse(shell_case("ls") | {"warnings": warnings, "not_replayed": tools})
    use_importer(monkeypatch, lambda: [noisy])
    (case,) = read(tmp_path, {})
    assert len(case.warnings[0]) < 2100
    assert case.warnings[1:] == (*warnings[1:50], "and 950 more warnings")
    assert case.not_replayed[:50] == tuple(tools[:50])
    assert list(map(str, case.not_replayed[50:])) == [
        "3 of 1 more tools (cannot be replayed)",
        "20 of 10 more tools (changes nothing)",
    ]


def test_a_case_file_keeps_all_of_its_own_warnings(tmp_path):
    written = shell_case("ls") | {"warnings": list(map(str, range(60)))}
    assert read(tmp_path, written) == [parse(written)]


def test_a_harbor_task_s_warnings_are_capped(tmp_path):
    text = "[verifier.env]\n" + "".join(f'V{n} = "${{HOST}}"\n' for n in range(60))
    _, case = with_harbor_task(tmp_path, "task.toml", text)
    assert case.warnings[50] == "and 10 more warnings"


def test_a_file_s_rejections_are_capped_and_its_good_cases_kept(tmp_path):
    path = save(tmp_path / "a.jsonl", f"{CASE}\n" + "bad\n" * 5000 + CASE)
    first, *shown, last, summary = read_path(path)
    assert first == last == parse(json.loads(CASE))
    assert [each.where for each in shown] == [f"{path}, line {n}" for n in range(2, 102)]
    assert str(summary) == f"{path}: and 4900 more of its parts were rejected"
    assert not summary.harmless


def test_harmless_rejections_do_not_crowd_out_an_error(tmp_path):
    samples = [*inspect.SAMPLE["samples"], *({"id": n} for n in range(150))]
    path = save(tmp_path / "a.jsonl", lines_of([inspect.SAMPLE | {"samples": samples}]) + b"bad")
    _, *idle, error, summary = read_path(path)
    assert (len(idle), error.where, error.harmless) == (100, f"{path}, line 2", False)
    assert (summary.problem, summary.harmless) == ("and 50 more of its parts were skipped", True)


def test_the_bad_lines_of_a_log_of_events_are_only_counted(tmp_path):
    read(tmp_path, claude.SAMPLE)
    path = save(tmp_path / "a.jsonl", lines_of(claude.SAMPLE) + b"bad\n" * 10_000)
    with memory_below(1.5 * MIB):
        (case,) = read_path(path)
    assert case.warnings[0].startswith("10000 of its lines could not be read, first line 4")


ENCODINGS = ["latin-1", "utf-16", "utf-16-le", "utf-16-be"]


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize(
    "name, text",
    [("a.sh", "echo café"), ("a.yaml", "id: café"), ("a.jsonl", f'{CASE}\n"é"\n{CASE}')],
    ids=["script", "yaml", "lines"],
)
def test_a_file_that_is_not_utf_8_is_refused(tmp_path, name, text, encoding):
    assert problem_of(save(tmp_path / name, text.encode(encoding))).startswith("not UTF-8 text")


def test_a_bad_byte_is_placed_in_the_whole_file(tmp_path):
    start = ("a" + "é" * MIB).encode()  # a character lies across each boundary between chunks
    assert f"at byte {len(start)})" in problem_of(save(tmp_path / "a.json", start + b"\xff"))


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["instruction.md", "task.toml", "environment/Dockerfile"])
def test_a_harbor_task_that_is_not_utf_8_is_refused(tmp_path, name, encoding):
    rejected = with_harbor_task(tmp_path, name, "# café".encode(encoding))
    assert rejected.problem.startswith(f"{tmp_path}/task/{name}: not UTF-8 text")


def test_a_harbor_task_may_have_a_byte_order_mark_and_crlf(tmp_path):
    _, case = with_harbor_task(tmp_path, "instruction.md", "\ufeffcafé\r\nau lait")
    assert case.task == "café\nau lait"


@pytest.mark.parametrize("encoding", [*ENCODINGS, "utf-8-sig"])
def test_an_inspect_archive_holds_only_utf_8(tmp_path, encoding):
    sample = json.dumps(inspect.SAMPLE["samples"][0] | {"input": "café"}, ensure_ascii=False)
    (found,) = read_path(save(tmp_path / "a.eval", eval_file(sample.encode(encoding))))
    if encoding == "utf-8-sig":
        assert found.task == "café"
    else:
        assert found.problem.startswith("samples/7_epoch_1.json: not UTF-8 text")


@pytest.mark.parametrize("encoding", ENCODINGS)
@pytest.mark.parametrize("name", ["task.md", "steps.json"])
def test_a_codetracebench_run_that_is_not_utf_8_is_refused(tmp_path, name, encoding):
    steps = [{"action": "echo é", "observation": "<returncode>0</returncode>"}]
    texts = {"task.md": "café", "steps.json": json.dumps(steps, ensure_ascii=False)}
    for file, text in texts.items():
        content = text.encode(encoding if file == name else "utf-8")
        save(tmp_path / "normalized/run-1" / file, content)
    (rejected,) = read(tmp_path, codetracebench.SAMPLE)
    assert rejected.problem.startswith(f"run-1: {name}: not UTF-8 text")


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_a_prompt_template_that_is_not_utf_8_is_refused(tmp_path, encoding):
    save(tmp_path / "system.jinja", "café".encode(encoding))
    with pytest.raises(InputError, match=r"system\.jinja: not UTF-8 text"):
        Templates(str(tmp_path))


def test_a_sub_agent_s_log_that_is_not_utf_8_is_named(tmp_path):
    save(tmp_path / "agent-a.jsonl", lines_of(claude.SAMPLE).decode().encode("utf-16"))
    (case,) = read(tmp_path, claude.bash("ls", agentId="a"), "log.jsonl")
    assert "agent-a.jsonl: not UTF-8 text" in case.warnings[0]


def import_within(memory, path):
    """Gives the cases that `import` prints, and fails if that takes more memory."""
    read(path.parent, claude.SAMPLE)
    out = path.with_name("out")
    with out.open("w") as file, redirect_stdout(file), memory_below(memory):
        assert print_cases([path], [], Overrides()) == 0
    return list(map(json.loads, out.read_bytes().splitlines()))


@pytest.mark.parametrize("name", ["a.jsonl", "a.jsonl.gz"])
def test_a_log_of_events_is_in_memory_only_once(tmp_path, name):
    events = [*claude.bash("echo 😀"), *claude.bash("true", "x" * 50_000) * 160]
    content = lines_of(events)
    path = save(tmp_path / name, gzip.compress(content, 1) if name.endswith(".gz") else content)
    (case,) = import_within(1.5 * len(content), path)
    assert [len(step["output"]) for step in case["steps"]] == [0, *[50_000] * 160]


def test_a_file_of_many_cases_is_never_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "_OPENING_BYTES", MIB)
    monkeypatch.setattr(contents, "_CHUNK_BYTES", 50_000)
    step = {"action": "true", "output": "x" * 50_000}
    content = lines_of(shell_case("echo 😀", step, id=str(number)) for number in range(160))
    cases = import_within(len(content) / 4, save(tmp_path / "a.jsonl", content))
    assert [case["id"] for case in cases] == list(map(str, range(160)))


def test_a_lack_of_memory_is_told_in_words(tmp_path, monkeypatch):
    use_importer(monkeypatch, lambda: [bytes(2**60)])
    path = save(tmp_path / "a.json", "{}")
    assert problem_of(path) == "there is not enough memory to read it; split it"


def test_a_document_is_not_taken_for_lines_though_one_of_them_is_whole(tmp_path):
    path = save(tmp_path / "a.jsonl", f"[{CASE},\n{CASE}\n]")
    assert read_path(path) == [parse(json.loads(CASE))] * 2


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_a_log_may_come_through_a_pipe(tmp_path, pack):
    source, sink = os.pipe()
    with os.fdopen(source, "rb"):
        with os.fdopen(sink, "wb") as file:
            file.write(pack(lines_of(claude.SAMPLE)))
        assert read_path(Path(f"/dev/fd/{source}")) == read(tmp_path, claude.SAMPLE)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_case_s_pieces_and_digest_are_those_of_its_whole_json(count):
    step = {"action": {"kind": "edit", "path": "é", "new": '😀"\\\n\x7f'}, "exit_code": 0}
    case = parse(shell_case(*[step, "ls", "pwd"][:count], check="true", env={"steps": "[]"}))
    for options in ({}, {"exclude_none": True}):
        assert "".join(json_pieces(case, **options)) == case.model_dump_json(**options)
    assert case_digest(case) == digest_of(case.model_dump_json())


def test_import_escapes_control_characters(tmp_path):
    text = "é\x1b\x7f\x9b\\\u202e\u2066"
    written = shell_case({"action": text, "output": text}, id=text, check=text)
    ran = cli("import", save(tmp_path / "a.json", json.dumps(written)))
    assert ran.stdout.count(r'"é\u001b\u007f\u009b\\\u202e\u2066"') == 4
    assert parse(json.loads(ran.stdout)) == parse(written)


@pytest.mark.parametrize("top", ["", "run/", "runs/first/"])
def test_a_zipped_run_has_to_be_unpacked(tmp_path, top):
    content = zipped({f"{top}run.json": "{}", f"{top}cases/a/case.json": CASE})
    problem = problem_of(save(tmp_path / "run.zip", content))
    assert problem == "it is a zipped run; unpack it and give the folder"


def test_another_zip_is_not_called_a_run(tmp_path):
    content = zipped({"a/run.json": "{}", "b/cases/a/case.json": CASE})
    assert problem_of(save(tmp_path / "a.zip", content)).startswith("neither a case nor a log")


@pytest.mark.parametrize(
    "name, mode",
    [("a.tar", ""), ("a.tar.gz", "gz"), ("a.TGZ", "gz"), ("a.tar.xz", "xz"), ("a", "gz")],
)
def test_a_tar_archive_has_to_be_unpacked(tmp_path, name, mode):
    with tarfile.open(tmp_path / name, f"w:{mode}") as archive:
        archive.addfile(tarfile.TarInfo("run/run.json"))
    problem = problem_of(tmp_path / name)
    assert problem == "it is a tar archive, such as a packed run; unpack it and give the folder"
