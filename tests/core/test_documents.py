import pytest

from geoaqua.core.documents import read_document
from geoaqua.core.errors import InputError

LAUGHS = "a: &a [1,1,1,1,1,1,1,1,1]\n" + "".join(
    f"{new}: &{new} [{','.join([f'*{old}'] * 9)}]\n"
    for old, new in zip("abcdefghi", "bcdefghij", strict=True)
)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.yaml", "a: 1\n b: 2", "line 2"),
        ("a.yaml", "- 1", "keys with values"),
        ("a.yaml", "a: 1\nb:\xa02\nc: 3", "line 2: a no-break space"),
        ("a.yaml", "a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        ("a.yaml", LAUGHS, "over the limit"),
        ("a.yaml", "a: &a [*a]", "over the limit"),
        ("a.json", '{"a": ' + "[" * 100_000, "cannot be read"),
        ("a.json", " " * 5_000_000, "limit of 4 MiB"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_documents_are_refused(tmp_path, name, text, message):
    (tmp_path / name).write_text(text, "utf-8")
    with pytest.raises(InputError, match=message):
        read_document(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["a.yaml", "a.json"])
def test_documents_as_windows_saves_them(tmp_path, name, encoding):
    (tmp_path / name).write_text('{"class": "网箱"}\r\n', encoding)
    assert read_document(tmp_path / name) == {"class": "网箱"}
