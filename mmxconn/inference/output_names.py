"""Names each input's results, so that none overwrites another's."""

import os
from collections import Counter
from collections.abc import Collection, Mapping
from itertools import chain, count
from pathlib import Path, PurePath


def output_names(files: Collection[Path], earlier: Mapping[str, str]) -> dict[Path, str]:
    """Each file's path below the folder that they share, with its extension only if needed.

    `earlier` has the names that earlier jobs gave, by absolute path. Those stay.
    """
    absolute = {path: Path(os.path.abspath(path)) for path in files}
    existing = [path for path in absolute.values() if path.exists()] or list(absolute.values())
    common = os.path.commonpath([path.parent for path in existing]) if existing else ""
    relative = {path: Path(os.path.relpath(full, common)) for path, full in absolute.items()}
    # Folded, because two names that differ in case are one file on macOS and Windows.
    stems = Counter(str(path.with_suffix("")).casefold() for path in relative.values())
    in_use = {PurePath(name.casefold()) for name in earlier.values()}
    # A video's labels fill a folder with numbers, so it must not be that of other inputs.
    folded = [PurePath(str(path).casefold()) for path in relative.values()]
    taken = in_use | {folder for path in chain(in_use, folded) for folder in path.parents}
    names = {}
    for path, own in relative.items():
        if str(absolute[path]) in earlier:
            names[path] = earlier[str(absolute[path])]
            continue
        stem = str(own.with_suffix(""))
        stem = stem if stems[stem.casefold()] == 1 else str(own)
        for name in chain([stem], (f"{stem}_{number}" for number in count(2))):
            key = PurePath(name.casefold())
            if key not in taken and not (key.name.isdigit() and key.parent in in_use):
                break
        taken.add(key)
        names[path] = name
    return names
