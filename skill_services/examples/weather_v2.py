"""get_weather 2.0.0. It adds only an optional input and more output, so it can share traffic."""

from dataclasses import dataclass
from datetime import date
from typing import Literal

from skillway import skill
from skillway.skill_services.examples._cities import SOURCE, Condition, find_city, weather_in


@dataclass(frozen=True)
class Forecast:
    city: str
    day: date
    condition: Condition
    low: int
    high: int
    unit: str
    humidity_percent: int
    wind_kph: int
    source: str


@skill(
    version="2.0.0",
    effect="read",
    timeout=5,
    keywords=["weather", "forecast", "temperature", "rain", "wind", "天气", "气温", "下雨", "湿度"],
    examples=[{"city": "Beijing"}, {"city": "纽约", "day": "2027-01-05", "unit": "fahrenheit"}],
)
async def get_weather(
    city: str, day: date | None = None, unit: Literal["celsius", "fahrenheit"] = "celsius"
) -> Forecast:
    """The weather in one city on one day, with humidity and wind. It comes from sample data, and
    is no real forecast.

    Args:
        city: Its name in English or Chinese.
        day: Today if left out.
        unit: Of the temperatures.
    """
    place, day = find_city(city), day or date.today()
    weather = weather_in(place, day)
    low, high = weather.low_celsius, weather.high_celsius
    if unit == "fahrenheit":
        low, high = round(low * 1.8 + 32), round(high * 1.8 + 32)
    humidity, wind = weather.humidity_percent, weather.wind_kph
    return Forecast(place.name, day, weather.condition, low, high, unit, humidity, wind, SOURCE)
