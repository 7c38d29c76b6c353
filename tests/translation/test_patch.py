"""Patch repair. Where it matters, the real Codex binary says what a patch does."""

import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from respgate.responses.patch import BEGIN, END, GUIDE, repair
from tests.codex.kit import patch
from tests.harness.codex import BINARY

BEFORE = {"a.txt": "one\ntwo\nthree\n", "gone.txt": "bye\n"}
EDIT = "*** Update File: a.txt\n@@\n one\n-two\n+2\n"
EDITED = {"a.txt": "one\n2\nthree\n"}
WHOLE = f"{BEGIN}\n{EDIT}{END}"
GIT = """\
diff --git a/a.txt b/a.txt
index 1a2b3c..4d5e6f 100644
--- a/a.txt
+++ b/a.txt
@@ -1,2 +1,2 @@ a shortened li
 one
-two
+2
diff --git a/new.txt b/new.txt
new file mode 100644
--- /dev/null
+++ b/new.txt
@@ -0,0 +1 @@
+hello
diff --git a/gone.txt b/gone.txt
deleted file mode 100644
--- a/gone.txt
+++ /dev/null
@@ -1 +0,0 @@
-bye
"""
GIT_DID = EDITED | {"new.txt": "hello\n", "gone.txt": None}
SLIPS = {
    "extra asterisks": (f"{BEGIN} ***\n{EDIT}{END} ***", EDITED),
    "fence": (f"```diff\n{WHOLE}\n\n```\n", EDITED),
    "heredoc": (f"apply_patch <<'EOF'\n{WHOLE}\nEOF\n", EDITED),
    "heredoc in a fence": (f"```sh\napply_patch <<EOF\n{WHOLE}\nEOF\n```", EDITED),
    "no begin": (f"{EDIT}{END}", EDITED),
    "no end": (f"{BEGIN}\n{EDIT}", EDITED),
    "no end, after spaces": (f"{BEGIN}\n*** Add File: n\n+keep  \n", {"n": "keep  \n"}),
    "numbered header": (WHOLE.replace("@@", "@@ -1,2 +1,2 @@"), EDITED),
    "closed anchor": (WHOLE.replace("@@\n one", "@@ one @@"), EDITED),
    "closed anchor, CRLF": (WHOLE.replace("@@\n one", "@@ one @@").replace("\n", "\r\n"), EDITED),
    "closed hunk": (f"{BEGIN}\n{EDIT}@@\n{END}", EDITED),
    "empty last hunks": (f"{BEGIN}\n{EDIT}@@ @@\n@@ -3,1 +3,1 @@\n{END}", EDITED),
    "git": (GIT, GIT_DID),
    "git, CRLF": (GIT.replace("\n", "\r\n"), GIT_DID),
    "git between markers": (f"{BEGIN}\n{GIT}{END}", GIT_DID),
    "git names in an update": (
        WHOLE.replace("@@", "--- a/a.txt\n+++ b/a.txt\n@@ -1,2 +1,2 @@"),
        EDITED,
    ),
    "new file with no plus": (patch("*** Add File: n", "a", "", "  b"), {"n": "a\n\n  b\n"}),
    "blank line with no plus": (patch("*** Add File: n", "+a", "", "+b"), {"n": "a\n\nb\n"}),
    "new file with a header": (patch("*** Add File: n", "@@ -0,0 +1 @@", "+a"), {"n": "a\n"}),
    "blank lines between files": (
        patch("", "*** Add File: n", "+a", "", "*** Delete File: gone.txt", ""),
        {"n": "a\n", "gone.txt": None},
    ),
}
UNSURE = {
    "end marker with a plus": f"{BEGIN}\n*** Add File: n\n+a\n+{END}",
    "update line with no prefix": patch("*** Update File: a.txt", "@@", "one", "-two", "+2"),
    "distant edits with no @@": patch("*** Update File: a.txt", "-one", "+1", "-three", "+3"),
    "partial anchor": patch("*** Update File: a.txt", "@@ on", "-two", "+2"),
    "stale context": patch("*** Update File: a.txt", "@@", " zero", "-two", "+2"),
    "rename with no hunk": patch("*** Update File: a.txt", "*** Move to: b.txt"),
    "some lines with a plus": patch("*** Add File: n", "a", "+b"),
    "placed only by number": patch("*** Update File: a.txt", "@@ -1,0 +2 @@", "+new"),
    "git rename": "--- a/a.txt\n+++ b/b.txt\n@@ -1 +1 @@\n-one\n+1\n",
    "git mode change": "diff --git a/a.txt b/a.txt\nold mode 100644\nnew mode 100755\n",
    "git, no final newline": "--- a/a.txt\n+++ b/a.txt\n@@ -3 +3 @@\n-three\n+3\n\\ No newline\n",
    "two patches": f"{WHOLE}\n{WHOLE}",
    "prose": f"Here it is:\n{WHOLE}",
    "nothing": "",
}
LOOKALIKES = [
    *(BEGIN, END, f"{END} ***", "*** Add File: x", "*** End of File", "```", "EOF"),
    *("-- a/a.txt", "++ b/a.txt", "--- a/x", "+++ b/x", "diff --git a/x b/x", "+", "-"),
    *("@@", "@@ -1,2 +1,2 @@", "@@ x @@", "", " ", "spaces  ", "\ttab", "é\u2028\x0c"),
]
content = st.sampled_from(LOOKALIKES) | st.text("ab @*+-", max_size=6)


def lines(prefixes, **sizes):
    return st.lists(st.tuples(st.sampled_from(prefixes), content).map("".join), **sizes)


anchors = st.sampled_from(
    ["@@", "@@ def f():", "@@ @@ -1,2 +1,2 @@", "@@ @decorator", "@@ @@ x @@"]
)
hunks = st.builds(lambda anchor, body: [anchor, *body], anchors, lines(" +-", min_size=1))
sections = st.one_of(
    lines("+").map(lambda body: ["*** Add File: n", *body]),
    st.just(["*** Delete File: gone.txt"]),
    st.builds(
        lambda opening, rest: ["*** Update File: a.txt", *opening, *(x for h in rest for x in h)],
        lines(" +-", max_size=2) | st.just(["--- a/a.txt", "+++ b/a.txt"]),
        st.lists(hunks, min_size=1, max_size=2),
    ),
)


def applied(text, folder):
    """The files after Codex has applied the patch, or None if it refuses."""
    for name, before in BEFORE.items():
        (folder / name).write_text(before)
    run = [BINARY, "--codex-run-as-apply-patch", text]
    if subprocess.run(run, cwd=folder, capture_output=True).returncode:
        return None
    return {file.name: file.read_bytes().decode() for file in folder.iterdir()}


@pytest.mark.parametrize("slip", SLIPS)
def test_codex_applies_a_repaired_patch_as_it_was_meant(slip, tmp_path):
    text, changes = SLIPS[slip]
    repaired = repair(text)

    assert repaired != text
    assert repair(repaired) == repaired
    assert applied(repaired, tmp_path) == {k: v for k, v in (BEFORE | changes).items() if v}


@pytest.mark.parametrize("case", UNSURE)
def test_what_could_mean_two_things_is_left_for_codex_to_refuse(case, tmp_path):
    assert repair(UNSURE[case]) == UNSURE[case]
    assert applied(UNSURE[case], tmp_path) is None


@settings(max_examples=200)
@given(st.lists(sections, min_size=1, max_size=3), st.sampled_from(["\n", "\r\n"]), st.booleans())
def test_a_valid_patch_is_never_changed(parts, newline, ends_its_line):
    text = newline.join([BEGIN, *(line for part in parts for line in part), END])
    text += newline * ends_its_line

    assert repair(text) == text


def test_an_indented_header_is_not_taken_for_content(tmp_path):
    text = patch("*** Add File: empty", "  *** Delete File: gone.txt")

    assert repair(text) == text
    assert applied(text, tmp_path) == {"a.txt": BEFORE["a.txt"], "empty": ""}


@settings(max_examples=300)
@given(
    st.sampled_from([text for text, _ in SLIPS.values()]),
    st.lists(st.tuples(st.integers(0, 25), st.none() | content), max_size=3),
)
def test_repair_is_idempotent(text, damage):
    rows = text.split("\n")
    for place, row in damage:
        at = place % (len(rows) + 1)
        rows[at : at + (row is None)] = [] if row is None else [row]
    once = repair("\n".join(rows))

    assert repair(once) == once


def test_the_example_that_the_model_is_taught_works(tmp_path):
    example = GUIDE[GUIDE.index(BEGIN) : GUIDE.index(END)] + END
    (tmp_path / "src").mkdir()
    (tmp_path / "src/unused.py").touch()
    shop = "def total(items):\n    prices = [item.price for item in items]\n    return {}(prices)\n"
    shop += '\nTAX = {}\nCURRENCY = "EUR"\n'
    (tmp_path / "src/shop.py").write_text(shop.format("max", 0.1))

    subprocess.run([BINARY, "--codex-run-as-apply-patch", example], cwd=tmp_path, check=True)

    assert (tmp_path / "src/shop.py").read_text() == shop.format("sum", 0.2)
    assert (tmp_path / "notes/todo.txt").exists()
    assert not (tmp_path / "src/unused.py").exists()
