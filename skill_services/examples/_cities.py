"""The made-up sample data behind the weather and travel examples."""

import math
import random
from dataclasses import dataclass
from datetime import date
from typing import Literal

from skillway import SkillError

SOURCE = "bundled sample data, not real"

Condition = Literal["sunny", "cloudy", "rainy", "snowy"]


@dataclass(frozen=True)
class City:
    name: str
    chinese: str
    latitude: float
    longitude: float
    january_celsius: int
    july_celsius: int


_CITIES = (
    City("Beijing", "北京", 39.9, 116.4, -3, 27),
    City("Shanghai", "上海", 31.2, 121.5, 5, 29),
    City("Guangzhou", "广州", 23.1, 113.3, 14, 29),
    City("Shenzhen", "深圳", 22.5, 114.1, 16, 29),
    City("Hangzhou", "杭州", 30.3, 120.2, 5, 29),
    City("Chengdu", "成都", 30.7, 104.1, 6, 26),
    City("Tokyo", "东京", 35.7, 139.7, 5, 26),
    City("Singapore", "新加坡", 1.4, 103.8, 27, 28),
    City("Sydney", "悉尼", -33.9, 151.2, 23, 13),
    City("London", "伦敦", 51.5, -0.1, 5, 19),
    City("Paris", "巴黎", 48.9, 2.4, 5, 21),
    City("Berlin", "柏林", 52.5, 13.4, 1, 20),
    City("New York", "纽约", 40.7, -74.0, 1, 25),
    City("San Francisco", "旧金山", 37.8, -122.4, 11, 16),
)


@dataclass(frozen=True)
class Weather:
    condition: Condition
    low_celsius: int
    high_celsius: int
    humidity_percent: int
    wind_kph: int


def find_city(name: str) -> City:
    wanted = name.strip().removesuffix("市").casefold()
    for city in _CITIES:
        if wanted in (city.name.casefold(), city.chinese):
            return city
    known = ", ".join(city.name for city in _CITIES)
    raise SkillError(f"The sample data has no city {name[:80]!r}. It has {known}.")


def weather_in(city: City, day: date) -> Weather:
    """The same for a city and day on every instance, and plausible for the season."""
    dice = random.Random(f"{city.name} {day}")
    summer = (1 - math.cos(math.tau * (day.timetuple().tm_yday - 15) / 365)) / 2
    usual = city.january_celsius + summer * (city.july_celsius - city.january_celsius)
    mean = round(usual) + dice.randint(-3, 3)
    conditions: list[Condition] = ["sunny", "cloudy", "rainy" if mean > 0 else "snowy"]
    return Weather(
        dice.choice(conditions), mean - 4, mean + 4, dice.randint(30, 90), dice.randint(2, 35)
    )


def kilometres_between(one: City, other: City) -> float:
    north, other_north = math.radians(one.latitude), math.radians(other.latitude)
    east = math.radians(one.longitude - other.longitude)
    cosine = math.sin(north) * math.sin(other_north)
    cosine += math.cos(north) * math.cos(other_north) * math.cos(east)
    return 6371 * math.acos(min(1.0, cosine))
