"""What each agent is started with: `python AGENT.py BASE_URL API stream|plain`. It prints its final text."""

import sys

BASE_URL, API, STREAM = sys.argv[1], sys.argv[2], sys.argv[3] == "stream"
QUESTION = "Use get_weather: is it raining in Oslo?"


def get_weather(city: str) -> str:
    """Tell the weather in a city."""
    print("tool ran")
    return f"It is raining in {city}."
