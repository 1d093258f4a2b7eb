"""Archives that would be expanded in memory, before their size could be checked."""

import gzip
import tarfile
import zipfile

import pytest

from tvmrepro.errors import UsageError
from tvmrepro.store.archives import unpack


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA])
def test_zip_that_cannot_be_read_in_pieces_is_refused(method, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        archive.writestr("a.py", "pass")
    with pytest.raises(UsageError, match="other than deflate"):
        unpack(tmp_path / "a.zip")


@pytest.mark.parametrize("kind", [tarfile.GNUTYPE_LONGNAME, tarfile.XHDTYPE])
@pytest.mark.parametrize("before", [b"", tarfile.TarInfo("a.py").tobuf()], ids=["first", "later"])
def test_tar_with_a_huge_header_is_refused_unread(kind, before, tmp_path):
    header = tarfile.TarInfo("name")
    header.type, header.size = kind, 2**22
    (tmp_path / "a.tgz").write_bytes(gzip.compress(before + header.tobuf() + bytes(2**23), 1))
    with pytest.raises(UsageError, match="a header claims"):
        unpack(tmp_path / "a.tgz")
