from skillway import breaking_changes
from skillway.skill_services.examples import weather_v1, weather_v2
from skillway.testing import invoke


def test_second_version_says_all_that_the_first_does_and_more():
    old = invoke(weather_v1.get_weather, {"city": "北京市", "day": "2027-01-05"}).unwrap()
    new = invoke(weather_v2.get_weather, {"city": "beijing", "day": "2027-01-05"}).unwrap()
    assert old.items() < new.items()
    assert "sample data" in old["source"]


def test_second_version_converts_to_fahrenheit():
    arguments = {"city": "Paris", "day": "2027-07-05"}
    celsius = invoke(weather_v2.get_weather, arguments).unwrap()
    fahrenheit = invoke(weather_v2.get_weather, arguments | {"unit": "fahrenheit"}).unwrap()
    assert fahrenheit["high"] == round(celsius["high"] * 9 / 5 + 32)


def test_unknown_city_is_answered_with_the_known_ones():
    error = invoke(weather_v1.get_weather, {"city": "Atlantis"}).error
    assert error.code == "skill_error"
    assert "Shanghai" in error.message


def test_second_version_breaks_no_caller_of_the_first():
    assert not breaking_changes(weather_v1.get_weather.contract, weather_v2.get_weather.contract)
