from functools import partial

from corpusforge.export.export import export

export_in_order = partial(export, shuffle=False)


def files_in(folder):
    paths = sorted(path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}
