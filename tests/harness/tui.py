"""A program in a terminal of its own, under tmux. Tests that use it are marked `slow`."""

import re
import subprocess
import tempfile
import time
from pathlib import Path

from tests.harness.codex import BINARY

_ENDED = "[the program ended with %s]"
_PATIENCE = 60


class Terminal:
    """`with Terminal(command, env, cwd) as terminal`. The screen stays after the program ends."""

    def __init__(self, command, env, cwd, *, columns=120, rows=40):
        self._scratch = tempfile.TemporaryDirectory(prefix="tmux-")  # A socket's path is short.
        self._env = env
        keep_screen = f'trap : INT; "$@"; printf "\\n{_ENDED}\\n" $?; exec cat'
        size = ("-x", str(columns), "-y", str(rows))
        program = ("sh", "-c", keep_screen, "sh", *map(str, command))
        self._tmux("-u", "-f", "/dev/null", "new-session", "-d", *size, "-c", str(cwd), *program)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._tmux("kill-server")
        self._scratch.cleanup()

    def screen(self, *, colours=False):
        """What has scrolled away, then what is shown. Wrapped lines are joined."""
        text = self._tmux("capture-pane", "-p", "-J", "-S", "-", *(["-e"] if colours else []))
        return "\n".join(line.rstrip() for line in text.splitlines()).strip("\n")

    def wait_for(self, pattern):
        """Gives the screen, once it has text that matches the regular expression."""
        deadline = time.monotonic() + _PATIENCE
        while not re.search(pattern, screen := self.screen()):
            ended = _ENDED.partition("%")[0] in screen
            assert not ended and time.monotonic() < deadline, f"No {pattern!r} in:\n{screen}"
            time.sleep(0.1)
        return screen

    def wait_for_exit(self):
        """Gives the program's exit code."""
        pattern = re.escape(_ENDED) % r"(\d+)"
        return int(re.search(pattern, self.wait_for(pattern))[1])

    def press(self, *keys):
        """tmux's names for keys: Enter, Escape, Down, C-c..."""
        self._tmux("send-keys", *keys)

    def submit(self, text):
        """Pastes the text, then presses Enter. Codex would take quickly typed keys for a paste."""
        if text:
            self._tmux("set-buffer", "--", text)
            self._tmux("paste-buffer", "-p")
        self.press("Enter")

    def _tmux(self, *words):
        command = ["tmux", "-S", str(Path(self._scratch.name, "socket")), *words]
        done = subprocess.run(command, env=self._env, capture_output=True, text=True, timeout=30)
        assert done.returncode == 0, done.stderr
        return done.stdout


def trust_folder(codex_home, folder):
    """Answers the question that Codex asks first in a new folder."""
    with Path(codex_home, "config.toml").open("a") as config:
        config.write(f'\n[projects."{folder}"]\ntrust_level = "trusted"\n')


def codex_tui(agent, *arguments, **size):
    """The TUI of a `Codex` from this harness, ready for `submit`. Use it in a `with`."""
    trust_folder(agent.home, agent.workspace)
    # The shared background server would outlive the test.
    terminal = Terminal([BINARY, "--no-daemon", *arguments], agent.env, agent.workspace, **size)
    try:
        wait_until_ready(terminal)
    except AssertionError:
        terminal.__exit__()
        raise
    return terminal


def wait_until_ready(terminal):
    """Codex's footer names the model and the folder once the thread has started."""
    return terminal.wait_for(r"\S+ \S+ · \S*[/~]")


def answer_hooks_question(terminal):
    """Codex drops keys that come just after it has drawn the question."""
    terminal.wait_for("(?i)trust all")
    for tick in range(_PATIENCE * 10):
        if "› 2." in terminal.screen():  # noqa: RUF001
            break
        if tick % 100 == 0:
            terminal.press("Down")
        time.sleep(0.1)
    terminal.press("Enter")


def open_model_picker(terminal):
    """The footer can show before start-up has ended, and until then Codex refuses `/model`."""
    refusal = "disabled until startup completes"
    for refused in range(1, 100):
        terminal.submit("/model")
        screen = terminal.wait_for(f"(?s)Select Model|(?:{refusal}.*?){{{refused}}}")
        if "Select Model" in screen:
            return
        time.sleep(0.3)
    raise AssertionError(f"Codex never ended its start-up:\n{screen}")
