"""The model's classes, which are the union of its sources', and what each label means in them."""

import logging
from collections.abc import Mapping, Sequence

from mmengine.logging import print_log

from mmxconn.colours import box_colours, distinct_colours
from mmxconn.config.sources import Source
from mmxconn.datasets.formats.masks import MAX_CLASSES
from mmxconn.errors import InputError
from mmxconn.names import is_background, plain_spelling


def _stated(source: Source, task: str, label: str) -> list[str]:
    """The classes that the config gives a label. Most stand for themselves."""
    classes = source.stands_for.get(label, label) if task == "seg" else label
    return [classes] if isinstance(classes, str) else list(classes)


def _is_background(source: Source, task: str, label: str) -> bool:
    """Such a label also holds every class that its source doesn't label."""
    return task == "seg" and is_background(label) and label not in source.stands_for


def union_of_classes(sources: Sequence[Source], task: str) -> tuple[str, ...]:
    """In the order in which the sources name them."""
    named = [
        (source, label, name)
        for source in sources
        for label in source.classes(task)
        for name in _stated(source, task, label)
    ]
    objects = [name for source, label, name in named if not _is_background(source, task, label)]
    backgrounds = {s.name: s for s, label, _ in named if _is_background(s, task, label)}
    # Beside a source that names every pixel, a background is those classes, and not one more.
    is_class = len(backgrounds) == len(sources) or not all(
        _unlabelled(source, task, objects) for source in backgrounds.values()
    )
    names = [name for *_, name in named if is_class or name in objects]
    background = next(filter(is_background, names), None)
    return tuple(dict.fromkeys(name if name in objects else str(background) for name in names))


def _unlabelled(source: Source, task: str, classes: Sequence[str]) -> list[str]:
    """Those of `classes` that may occur in the source, and have no label of their own there."""
    own = {
        name
        for label in source.classes(task)
        if not _is_background(source, task, label)
        for name in _stated(source, task, label)
    }
    return [name for name in classes if name not in own and name not in source.absent]


def meanings(source: Source, task: str, classes: Sequence[str]) -> list[list[int]]:
    """For each of the source's labels, the model's classes that it stands for."""
    indices = []
    for label in source.classes(task):
        names = _stated(source, task, label)
        if _is_background(source, task, label):
            names = _unlabelled(source, task, classes) or names
        if unknown := [name for name in names if name not in classes]:
            raise InputError(
                f"{source.origin}: sources.{source.name} has the class {unknown[0]!r}, but the "
                f"model's are {list(classes)}. Rename it with `merge`, or drop it with `ignore`."
            )
        indices.append(sorted(map(classes.index, names)))
    if task == "seg" and len(classes) + sum(len(each) > 1 for each in indices) > MAX_CLASSES:
        raise InputError(f"{source.origin}: the masks have over {MAX_CLASSES} classes in all")
    return indices


def known_box_classes(source: Source, classes: Sequence[str]) -> list[bool]:
    """For each class: whether an image of the source without such a box holds no such object."""
    return [name in source.classes("det") or name in source.absent for name in classes]


def palettes_of(
    sources: Mapping[str, Sequence[Source]], classes: Mapping[str, Sequence[str]]
) -> dict[str, list]:
    """By task, as both arguments are."""
    palettes = {task: _palette_of(sources.get(task, ()), task, classes[task]) for task in classes}
    if "det" in palettes:
        palettes["det"] = box_colours(palettes["det"], palettes.get("seg", ()))
    return palettes


def _palette_of(sources: Sequence[Source], task: str, classes: Sequence[str]) -> list[tuple]:
    """A class keeps its first source's colour, unless an earlier class has that."""
    own: dict[str, tuple] = {}
    for source in sources:
        for name, colour in zip(
            source.classes(task), source.class_info(task)["palette"], strict=True
        ):
            if name in classes and name not in own and tuple(colour) not in own.values():
                own[name] = tuple(colour)
    spare = (colour for colour in distinct_colours(2 * len(classes)) if colour not in own.values())
    return [own.get(name) or next(spare) for name in classes]


def check_class_names(sources: Sequence[Source], classes: dict[str, tuple[str, ...]]) -> None:
    """Refuses wrong names in `absent` and `stands_for`, and points out names that look alike."""
    everything = list(dict.fromkeys(name for names in classes.values() for name in names))
    for source in sources:
        place = f"{source.origin}: sources.{source.name}"
        masks = source.classes("seg") if "seg" in source.tasks else ()
        for label, names in source.stands_for.items():
            if label not in masks or not names:
                raise InputError(
                    f"{place}.stands_for has {label}={names!r}; expected one of its mask classes, "
                    f"{list(masks)}, with one or more of the model's"
                )
        if not set(source.tasks) <= set(classes):  # `absent` may be meant for the other task
            continue
        own = {name for task in source.tasks for name in source.classes(task)}
        for name in source.absent:
            if name not in everything or name in own:
                others = [each for each in everything if each not in own]
                raise InputError(f"{place}.absent has {name!r}; expected some of {others}")
    first_spelling: dict[str, str] = {}
    for name in everything:
        if (other := first_spelling.setdefault(plain_spelling(name), name)) != name:
            message = f"{other!r} and {name!r} are two classes. If they are one, `merge` them."
            print_log(message, "current", logging.WARNING)
