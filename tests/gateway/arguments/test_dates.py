from datetime import datetime
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from skillway.gateway.arguments.dates import UnclearDate, read_date, read_date_time

WEDNESDAY = datetime(2026, 1, 7, 10, 17, 5, tzinfo=ZoneInfo("Asia/Shanghai"))

DAYS = {
    "2026-01-05": [
        "2026/1/5", "2026.01.05", "2026-1-5", "20260105", " 2026-01-05 ", "２０２６／１／５",
        "January 5, 2026", "Jan. 5th 2026", "5 January 2026", "the 5th of January, 2026",
        "05-Jan-2026", "Monday, January 5, 2026", "2026年1月5日", "2026 年 1 月 5 号",
        "二〇二六年一月五日", "今年1月5日", "本周一", "前天", "2 days ago", "2026-01-05T00:00:00",
        "2026-01-05T03:00:00Z",
    ],
    "2026-01-07": ["today", "Today", "今天", "now", "tonight", "this Wednesday"],
    "2026-01-08": ["tomorrow", "明天", "tomorrow 3pm", "tomorrow morning", "明天下午", "Jan 8"],
    "2026-01-09": ["the day after tomorrow", "后天", "後天", "Friday", "on Friday", "周五",
                   "两天后"],
    "2026-01-12": ["next Monday", "下周一", "下个星期一", "Monday next week", "in five days"],
    "2026-01-13": ["13/1/2026", "1/13/2026", "13.01.2026", "一月十三日"],
    "2026-01-18": ["下周日", "下礼拜天"],
    "2026-01-21": ["in 2 weeks", "两周后", "1月二十一号"],
    "2026-01-02": ["last Friday", "上周五"],
    "2026-02-03": ["下个月3号"],
    "2026-05-05": ["5/5/2026"],
}  # fmt: skip
MOMENTS = {
    "2026-01-08T15:00:00+08:00": [
        "tomorrow 3pm", "Tomorrow at 3 P.M.", "3pm tomorrow", "at 3pm tomorrow", "tomorrow 15:00",
        "tomorrow afternoon at 3", "3 o'clock tomorrow afternoon", "tomorrow at three pm",
        "明天下午3点", "明天下午三点", "明天 下午 3:00", "明天15点", "明天15:00", "明天下午3點整",
        "2026-01-08T15:00:00", "2026-01-08 15:00", "2026/1/8 3:00 PM", "2026年1月8日15时",
        "January 8, 2026 at 3pm", "3pm on Thursday", "Jan 8 3pm", "2026-01-08T15:00+0800",
    ],
    "2026-01-09T20:30:00+08:00": ["后天晚上八点半", "周五晚上8点30分", "Friday 8:30pm"],
    "2026-01-16T10:15:00+08:00": ["下周五上午十点一刻", "下周五10:15", "下周五上午十点十五"],
    "2026-01-09T15:05:00+08:00": ["周五十五点零五分"],
    "2026-01-07T20:00:00+08:00": ["今晚8点", "tonight at 8", "8pm tonight", "this evening at 8"],
    "2026-01-08T12:00:00+08:00": ["tomorrow noon", "noon tomorrow", "明天中午12点",
                                  "tomorrow 12pm"],
    "2026-01-08T13:00:00+08:00": ["明天中午1点"],
    "2026-01-08T09:00:00+08:00": ["2026/1/8 9:00", "明早9点", "tomorrow 09:00"],
    "2026-01-07T12:17:05+08:00": ["in 2 hours", "两个小时后"],
    "2026-01-07T10:47:05+08:00": ["in half an hour", "半小时后", "30 minutes from now"],
    "2026-01-08T15:00:00+00:00": ["tomorrow 3pm UTC", "2026-01-08 15:00Z"],
    "2026-01-08T15:00:00-05:30": ["2026-01-08 15:00:00 -05:30"],
    "2026-01-08T15:00:00.123456789+08:00": ["2026-01-08 15:00:00.123456789"],
}  # fmt: skip


def cases(table):
    return [(text, expected) for expected, texts in table.items() for text in texts]


@pytest.mark.parametrize(("text", "expected"), cases(DAYS))
def test_day_with_one_reading_is_resolved(text, expected):
    assert read_date(text, WEDNESDAY) == expected


@pytest.mark.parametrize(("text", "expected"), cases(MOMENTS))
def test_moment_with_one_reading_is_resolved_in_the_users_zone(text, expected):
    assert read_date_time(text, WEDNESDAY) == expected


@pytest.mark.parametrize(
    "text",
    ["1/5/2026", "05.01.2026", "3/4", "next Friday", "Monday", "Wednesday", "周一", "December 25",
     "2026/2/30", "Tuesday, January 5, 2026", "2026-01-05T20:00:00Z", "tomorrow midnight"],
)  # fmt: skip
def test_day_with_several_readings_or_none_is_refused(text):
    with pytest.raises(UnclearDate):
        read_date(text, WEDNESDAY)


@pytest.mark.parametrize(
    "text",
    ["tomorrow", "2026-01-08", "明天下午", "3pm", "下午3点", "tomorrow at 3", "tomorrow 3:30",
     "明天3点",
     "明天晚上12点", "tonight at 1", "tomorrow midnight", "tomorrow 15am", "tomorrow 25:00",
     "1/5/2026 3pm", "tomorrow morning 3pm"],
)  # fmt: skip
def test_moment_is_never_completed_by_a_guess(text):
    with pytest.raises(UnclearDate):
        read_date_time(text, WEDNESDAY)


@pytest.mark.parametrize(
    "text",
    ["", "3", "2026", "soon", "next month", "January 2026", "26/1/5", "not tomorrow",
     "tomorrow or Friday", "tomorrow 3pm CST", "tomorrow 3-4pm", "tomorrow 3-4", "明天或后天",
     "tomorrow 15:00-16:00", "明天下午3点到4点", "2026-01-08 09:00-10:00",
     "两三天后", "三四天后", "tomorrow " * 50],
)  # fmt: skip
def test_text_that_is_only_partly_a_date_is_not_read(text):
    assert read_date(text, WEDNESDAY) is None
    assert read_date_time(text, WEDNESDAY) is None


def test_day_without_a_year_crosses_new_year():
    assert read_date("January 5", WEDNESDAY.replace(month=12, day=31)) == "2027-01-05"


def test_offset_is_that_of_the_day_meant_and_changing_clocks_are_refused():
    now = datetime(2026, 3, 7, 23, 0, tzinfo=ZoneInfo("America/New_York"))
    assert read_date_time("tomorrow 3pm", now) == "2026-03-08T15:00:00-04:00"
    assert read_date_time("in 5 hours", now) == "2026-03-08T05:00:00-04:00"
    for text in ("tomorrow 2:30am", "2026-11-01 01:30"):
        with pytest.raises(UnclearDate, match="clocks change"):
            read_date_time(text, now)


WORDS = ["tomorrow", "明天", "下午", "点", "十", "周", "五", "0001-01-01", "9999/12/31", "0",
         "12", "31", "9999", ":", "00", " ", "pm", "jan", "月", "年", "z", "+23",
         "in ", "days", "²", "٣"]  # fmt: skip


@settings(derandomize=True, max_examples=400, deadline=None)
@given(st.lists(st.sampled_from(WORDS), max_size=7).map("".join))
def test_any_text_gives_a_date_a_refusal_or_nothing(text):
    for read in (read_date, read_date_time):
        try:
            found = read(text, WEDNESDAY)
        except UnclearDate:
            continue
        assert found is None or datetime.fromisoformat(found)
