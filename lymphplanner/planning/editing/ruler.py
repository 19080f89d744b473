"""Distance measurement between two points in patient coordinates."""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Ruler:
    start_lps: tuple[float, float, float]
    end_lps: tuple[float, float, float]

    @property
    def length_mm(self) -> float:
        return math.dist(self.start_lps, self.end_lps)

    def __str__(self) -> str:
        return f"{self.length_mm:.1f} mm"
