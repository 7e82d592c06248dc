"""Recognises augmented copies of a photo by their names."""

import re
from collections import Counter
from collections.abc import Sequence

_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|webp|tiff?))*\.rf\.[0-9a-z]+", re.IGNORECASE)
_WORDS = (
    "aug|augment|augmented|augmentation|orig|original|copy|[hv]?flip|flipped|flip[hv]|fliplr|flipud"
    "|mirror|mirrored|rot|rotate|rotated|blur|blurred|bright|brightness|dark|noise|noisy|jitter"
)
_MARKS = re.compile(
    rf"^(aug|augmented|flipped|rotated|copy of)([-_]?\d+)?[-_ ](?=.*[a-z])"
    rf"|^(aug|augmented|flipped|rotated)\d*[-_]|([-_ .]+({_WORDS})([-_ ]?\(?\d+\)?)?)+$",
    re.IGNORECASE,
)
_FOLDER_OF_COPIES = re.compile(
    r"(?<![^/])(aug|augmented|augmentations?|[hv]?flip|flipped|mirrored|rotated)[-_\d]*/", re.I
)
_LAST_PART = re.compile(r"[-_ .]+[^-_ .]*$")


def is_too_common(count: int, total: int) -> bool:
    """For copies of one photo. It is then a placeholder, or the mark is part of every name."""
    return count > max(5, total / 3)


def original_names(names: Sequence[str]) -> list[str]:
    """Each image's name without the marks of a copy. The original itself needn't be there."""
    names = [_ROBOFLOW.sub("", name) if ".rf." in name else name for name in names]
    present = {name for name in names if not _FOLDER_OF_COPIES.search(name)}
    stems = Counter(name.rpartition("/")[2] for name in present)
    only_one = {stem: name for name in present if stems[stem := name.rpartition("/")[2]] == 1}
    paths = [_FOLDER_OF_COPIES.sub("", name).rpartition("/") for name in names]

    def original(folder: str, own: str) -> str:
        stem = shorter = _MARKS.sub("", own) or own
        # Any ending at all marks a copy of a numbered photo beside it: 'img7_sepia' of 'img7'.
        while shorter != (shorter := _LAST_PART.sub("", shorter)):
            if folder + shorter in present and any(map(str.isdigit, shorter)):
                stem = shorter
        if folder + stem in present:
            return folder + stem
        return only_one.get(stem, folder + stem)  # copies often have a folder of their own

    originals = [original(folder + slash, stem) for folder, slash, stem in paths]
    counts = Counter(originals)

    def is_one_photo(name: str) -> bool:
        """'cat_dark_1' to 'cat_dark_90' are 90 photos."""
        is_plausible = counts[name] <= 10 or name in present or any(map(str.isdigit, name))
        return is_plausible and not is_too_common(counts[name], len(names))

    pairs = zip(names, originals, strict=True)
    return [each if is_one_photo(each) else name for name, each in pairs]
