import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tvmrepro.errors import UsageError
from tvmrepro.text import decode

CODE = st.text(st.sampled_from("ab []{}()=#!`>\n\x1b→é中😀│\xa0"))


@settings(derandomize=True, deadline=None, max_examples=150)
@given(CODE, st.sampled_from(["utf-8", "utf-8-sig"]))
def test_utf8_is_never_taken_for_anything_else(text, encoding):
    assert decode(text.encode(encoding), "file") == text


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("# “déjà vu” costs 5 €\nx = 1\n", "cp1252"),
        ("# coding: gbk\n# 中文\n", "gbk"),
        ("# -*- coding: iso-8859-2 -*-\n# łódź\n", "iso-8859-2"),
        ("# Bad encoding: segfault é\n", "utf-8"),
        ("open(path, encoding='latin-1')  # é\n", "utf-8"),
        *(("import tvm  # é\n", f"utf-{kind}") for kind in ("16", "16-le", "16-be", "32")),
    ],
)
def test_text_comes_back_however_it_was_saved(text, encoding):
    assert decode(text.replace("\n", "\r\n").encode(encoding), "file") == text


def test_binary_data_is_refused():
    with pytest.raises(UsageError, match="binary"):
        decode(b"\x7fELF\2\1\1" + bytes(57), "file")
