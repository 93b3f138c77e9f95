"""Build tar and zip files in memory."""

import io
import tarfile
import zipfile


def build_tar(contents_by_name, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar_file:
        for name, content in contents_by_name.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar_file.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


def build_zip(contents_by_name):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as zip_file:
        for name, content in contents_by_name.items():
            zip_file.writestr(name, content)
    return buffer.getvalue()
