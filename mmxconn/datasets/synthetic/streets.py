"""Draws a street scene together with its exact labels."""

from dataclasses import dataclass

import cv2
import numpy as np

from mmxconn.datasets.public.cityscapes import LABEL_IDS

Points = list[tuple[float, float]]


@dataclass(frozen=True)
class Person:
    box: np.ndarray  # left, top, width, height
    visible_box: np.ndarray
    occluded: bool


class StreetScene:
    """`image` (BGR), Cityscapes' `label_ids` and `instance_ids`, and `people`."""

    def __init__(self, width: int, height: int, random: np.random.Generator) -> None:
        self.width, self.height, self._random = width, height, random
        self.image = np.zeros((height, width, 3), np.uint8)
        self.label_ids = np.zeros((height, width), np.uint8)
        self.instance_ids = np.zeros((height, width), np.uint16)
        self._whole_people: dict[int, np.ndarray] = {}
        self._draw_background()
        things = [self._draw_car] * random.integers(0, 3) + [self._draw_pole] * random.integers(3)
        things += [self._draw_person] * random.integers(1, 4)
        grounds = random.uniform(0.66, 0.96, len(things)) * height
        for index in np.argsort(grounds):  # far to near
            things[index](random.uniform(0.08, 0.92) * width, grounds[index])
        self.people = [
            person for each in self._whole_people.items() if (person := self._person(*each))
        ]
        grain = random.normal(0, 4, (height, width, 1))
        self.image = (self.image * random.uniform(0.8, 1.1) + grain).clip(0, 255).astype(np.uint8)

    def _shade(self, colour: tuple[int, int, int], spread: float = 15) -> list[float]:
        return (colour + self._random.uniform(-spread, spread, 3)).clip(0, 255).tolist()

    def _fill(self, points: Points, colour: list[float], name: str, instance: int = 0) -> None:
        outline = [np.round(points).astype(np.int32)]
        cv2.fillPoly(self.image, outline, colour)
        cv2.fillPoly(self.label_ids, outline, [LABEL_IDS[name]])
        cv2.fillPoly(self.instance_ids, outline, [instance or LABEL_IDS[name]])

    def _draw_background(self) -> None:
        width, height, uniform = self.width, self.height, self._random.uniform
        horizon = uniform(0.48, 0.56) * height
        self._fill(_rectangle(0, 0, width, horizon), self._shade((235, 200, 160)), "sky")
        left = 0.0
        while left < width:
            right, roof = left + uniform(0.2, 0.45) * height, uniform(0.05, 0.35) * height
            wall, glass = self._shade((120, 135, 165), 35), self._shade((80, 65, 55))
            self._fill(_rectangle(left, roof, right, horizon), wall, "building")
            pane = 0.035 * height
            for x in np.arange(left + pane, right - pane, 2 * pane):
                for y in np.arange(roof + pane, horizon - 2 * pane, 2.4 * pane):
                    self._fill(_rectangle(x, y, x + pane, y + 1.3 * pane), glass, "building")
            left = right
        kerb = horizon + uniform(0.1, 0.2) * height
        self._fill(_rectangle(0, horizon, width, height), self._shade((170, 175, 180)), "sidewalk")
        road: Points = [
            (0, kerb),
            (width, kerb * uniform(0.93, 1.07)),
            (width, height),
            (0, height),
        ]
        self._fill(road, self._shade((80, 78, 76), 8), "road")
        for _ in range(self._random.integers(1, 4)):
            radius = uniform(0.08, 0.15) * height
            crown = _disc(uniform(0, width), horizon - 0.7 * radius, radius)
            self._fill(crown, self._shade((55, 125, 60), 20), "vegetation")

    def _draw_pole(self, x: float, ground: float) -> None:
        half = 0.017 * self.height
        pole = _rectangle(x - half, ground - 0.55 * self.height, x + half, ground)
        self._fill(pole, self._shade((40, 45, 45), 8), "pole")

    def _draw_car(self, x: float, ground: float) -> None:
        unit, paint = 0.11 * ground, self._shade((130, 110, 130), 110)
        body = [(-2, -0.3), (-2, -1.1), (-1.2, -1.2), (-0.8, -1.8), (0.8, -1.8), (1.2, -1.2)]
        body += [(2, -1.1), (2, -0.3)]
        window = [(-1, -1.2), (-0.7, -1.65), (0.7, -1.65), (1, -1.2)]
        parts = [(body, paint), (window, self._shade((200, 180, 150)))]
        parts += [(_disc(wheel, -0.35, 0.35), self._shade((25, 25, 25))) for wheel in (-1.2, 1.2)]
        for points, colour in parts:
            self._fill([(x + px * unit, ground + py * unit) for px, py in points], colour, "car")

    def _draw_person(self, x: float, ground: float) -> None:
        tall = self._random.uniform(0.36, 0.5) * ground
        step, swing = self._random.uniform(0.04, 0.14), self._random.uniform(0.14, 0.19)
        shirt, trousers = self._shade((130, 130, 150), 120), self._shade((110, 60, 50), 45)
        parts = [(_rectangle(-0.11, -0.83, 0.11, -0.44), shirt)]
        for side in (-1, 1):
            leg = [(0, -0.45), (0.11, -0.45), (step + 0.05, 0), (step - 0.03, 0)]
            arm = [(0.08, -0.83), (0.13, -0.82), (swing + 0.02, -0.48), (swing - 0.04, -0.47)]
            for points, colour in ((leg, trousers), (arm, shirt)):
                parts.append(([(side * px, py) for px, py in points], colour))
        parts.append((_disc(0, -0.91, 0.09), self._shade((125, 160, 205), 40)))
        instance = LABEL_IDS["person"] * 1000 + len(self._whole_people)
        for points, colour in parts:
            placed = [(x + px * tall, ground + py * tall) for px, py in points]
            self._fill(placed, colour, "person", instance)
        self._whole_people[instance] = self.instance_ids == instance

    def _person(self, instance: int, whole: np.ndarray) -> Person | None:
        visible = self.instance_ids == instance
        if not visible.any():
            return None
        box, visible_box = (np.array(cv2.boundingRect(m.view(np.uint8))) for m in (whole, visible))
        return Person(box, visible_box, occluded=visible.sum() < 0.8 * whole.sum())


def _rectangle(left: float, top: float, right: float, bottom: float) -> Points:
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def _disc(x: float, y: float, radius: float) -> Points:
    angles = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    return [(x + radius * np.cos(angle), y + radius * np.sin(angle)) for angle in angles]
