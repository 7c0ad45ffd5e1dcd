"""get_weather 1.0.0, the stable version in the demo."""

from dataclasses import dataclass
from datetime import date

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
    source: str


@skill(
    version="1.0.0",
    effect="read",
    timeout=5,
    keywords=["weather", "forecast", "temperature", "rain", "天气", "气温", "下雨"],
    examples=[{"city": "Beijing"}, {"city": "上海", "day": "2027-01-05"}],
)
async def get_weather(city: str, day: date | None = None) -> Forecast:
    """The weather in one city on one day. It comes from sample data, and is no real forecast.

    Args:
        city: Its name in English or Chinese.
        day: Today if left out.
    """
    place, day = find_city(city), day or date.today()
    weather = weather_in(place, day)
    low, high = weather.low_celsius, weather.high_celsius
    return Forecast(place.name, day, weather.condition, low, high, "celsius", SOURCE)
