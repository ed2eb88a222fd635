import shlex

from hypothesis import given, settings
from hypothesis import strategies as st

from m4c.pipeline.base.errors import UserError, next_step, printable, say


def test_a_files_terminal_codes_are_spelled_out(capsys):
    name = "a\x1b]0;title\x07\x9b2J\r\u202egpj.exe\udcff"
    spelled = r"a\x1b]0;title\x07\x9b2J\r\u202egpj.exe\udcff"
    say(name)
    assert (capsys.readouterr().err, str(UserError(name))) == (spelled + "\n", spelled)


def test_ordinary_text_stays():
    text = "Café\u00a0東京\tمی\u200cخواهم\nsecond line"
    assert printable(text) == text


@settings(derandomize=True, max_examples=50)
@given(st.lists(st.text()))
def test_a_shell_reads_a_hint_as_its_arguments(arguments):
    assert shlex.split(next_step(*arguments)) == ["Next:", "m4c", *arguments]
