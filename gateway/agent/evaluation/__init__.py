"""Replays labelled requests, to measure a catalogue and a model. No skill is run."""
